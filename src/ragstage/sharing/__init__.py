"""One history for a team: `ragstage import` adds a run from elsewhere, and `ragstage push` sends one.

    importing    checks a run, and gives it its place in the store's history
    receiver     takes a pushed run in `ragstage serve`
    sending      posts a run to that server

No other feature uses it. The shells register its `commands` and `receiver`.
"""
