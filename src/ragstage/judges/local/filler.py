"""Words that comment on an answer and add nothing to it, as in "Luckily there are a few easy options"."""

from ragstage.text.terms import terms

_FILLER = """
actually advice always answer approach aspect awesome basically basics beautiful best better bit breakdown
careful carefully case catch cause choice circumstances clear come common complex consider contribute couple
crucial d depend detail difference different difficult easy enjoy essential excellent exciting factor feel
few fine fix fixable fortunately frustrating fun general get go good great happy hard help helpful hope idea
important interesting issue key kind know ll look lot luckily lucky m main make many matter mind mixed
moment multiple need news nice number okay option part particularly people plenty point popular possible
practice pretty problem question quick quite re really reason remember right several simple situation
solution sort start step straightforward stuff sure t take thing think tip topic trick tricky try typically
ultimately understand unfortunately useful usual various ve vital want way wonderful work worry worth
"""
FILLER = frozenset(terms(_FILLER))
