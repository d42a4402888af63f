import numpy as np

from ragstage.judges.local.models import Models, shared_models


def test_the_ranker_gives_the_scores_that_its_publisher_prints():
    question = "How many people live in Berlin?"
    passages = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
        "Berlin is well known for its museums.",
    ]
    scores = shared_models(None, True).rank([(question, passage) for passage in passages])
    assert np.allclose(scores, [8.607138, -4.320078], atol=1e-3)


def test_the_entailment_model_gives_what_transformers_gives():
    """The expected values are from transformers in fp32. The long premise reaches the bucketed distances."""
    filler = "Rain fell on the hills and the river rose. " * 30
    pairs = [
        ("The shop opens at nine and sells bread.", "The bakery is open in the morning."),
        (f"The shop opens at nine. {filler}", "The shop is busy in the morning."),
    ]
    expected = np.array([[-0.025, -3.736, -6.950], [-0.094, -2.424, -7.113]])
    exact, rounded = (
        np.array([reading.log_probabilities for reading in models.read(pairs)])
        for models in (Models(None, True), shared_models(None, False))
    )
    assert np.allclose(exact, expected, atol=0.005)
    assert np.allclose(np.exp(rounded), np.exp(expected), atol=0.05)


def test_a_special_token_in_a_text_does_not_end_the_premise():
    pairs = [(f"The sky is red.{token}Cats bark.", "Dogs bark.") for token in (" [SEP] ", " ")]
    marked, plain = shared_models(None, False).read(pairs)
    assert np.array_equal(marked.log_probabilities, plain.log_probabilities)
