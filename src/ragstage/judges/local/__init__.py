"""The default judge: two small models and fitted heads, on this machine, with no key."""
