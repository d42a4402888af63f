"""`judge calibrate`: how well a judge agrees with people, and a run's means corrected for its errors."""
