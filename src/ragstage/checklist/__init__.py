"""`ragstage checklist`: whether the test set, the judge and the team's routine can be trusted."""
