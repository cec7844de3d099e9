"""What passes are made of: passes, patterns, rules and options."""
