"""The likelihood of lagged dependence alone, which needs neither N nor equal baselines."""
