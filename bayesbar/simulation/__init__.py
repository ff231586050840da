"""The process protocols, graph generators and the copy-mixture simulator."""
