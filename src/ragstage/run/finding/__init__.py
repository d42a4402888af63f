"""Finds the evidence for a case's reference, for runs and for `testset label` and `testset mine`.

`library` cuts what is searched into sentences, `candidates` picks those whose words fit a fact, and `finder`
has the judge confirm them. `in_runs` keeps what was found the same from run to run, and marks the results.
"""
