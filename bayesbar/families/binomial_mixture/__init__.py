"""The two toy models of appendix I of Chevallier, Löcherbach and Ost."""
