"""A small help-desk bot with believable faults."""
