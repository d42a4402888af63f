import pytest

from ragstage.text.refusals import asserted_part, is_refusal

REFUSALS = [
    "",
    " \n",
    "I don't know",
    "I DON’T KNOW.",
    "i dont know",
    "**I do not know.**",
    "Sorry, I don't know the answer to that.",
    "I'm sorry, but I couldn't find any information about the late fee.",
    "Unable to answer based on given passages.",
    "The provided context does not mention the late fee.",
    "The context doesn't say; it only covers shipping.",
    "Based on the documents, I cannot determine the fee. Please contact support.",
    "Based on the provided context, there is no information about refunds.",
    "There is not enough information to answer this question.",
    "That isn't covered in the documents I have. Is there anything else I can help with?",
    "The late fee is not specified in the provided text.",
    "I don't have enough information to say. You may want to check the billing page.",
    "Unfortunately, I can't help with that.",
    "No relevant documents were found.",
    "None of the passages mention a fee, so I cannot answer.",
    "This question cannot be answered from the context.",
    "I'm not sure.",
    "I have no idea.",
    "N/A",
    "NO_ANSWER",
    "Ich weiß es nicht.",
    "抱歉，我不知道。",
]
ANSWERS = [
    "No.",
    "0",
    "%",
    "Sure",
    "None",
    "Contact support.",
    "I don't know, but it is probably 10%.",
    "I don't know, maybe 10%.",
    "I'm not sure, 10%?",
    "I'm not sure. It is 10%.",
    "The context does not say. However, the fee is usually 10%.",
    "The documents do not mention it; the fee is 10%.",
    "The fee is 10%, but I don't know when it is due.",
    "The fee is 10% and I don't know when it is due.",
    "Although the context does not say, the fee is 10%.",
    "While I don't have access to your account, the fee is 10%.",
    "The fee is 10% (this is not mentioned in the context).",
    "Sorry, sale items cannot be returned.",
    "We cannot provide refunds after 30 days.",
    "The warranty does not cover water damage.",
    "No information is stored on our servers.",
    "The fee is not 10%.",
    "The origin of the song is unknown.",
    '"I Don\'t Know" is a song by Ozzy Osbourne.',
    "Do not answer calls from unknown numbers.",
    "Ich weiß, dass die Gebühr 10 % beträgt.",
]


@pytest.mark.parametrize("answer", REFUSALS)
def test_an_answer_that_only_declines_is_a_refusal(answer):
    assert is_refusal(answer)


@pytest.mark.parametrize("answer", ANSWERS)
def test_an_answer_that_asserts_anything_is_not(answer):
    assert not is_refusal(answer)


@pytest.mark.parametrize(
    ("sentence", "asserted"),
    [
        ("I don't know, but it is probably 10%.", "it is probably 10%."),
        ("I hope this helps!", ""),
        ("The passages do not give the price.", ""),
        ("The fee is 10%, but only once.", "The fee is 10%, but only once."),
    ],
)
def test_the_guess_after_a_refusal_is_what_is_asserted(sentence, asserted):
    assert asserted_part(sentence) == asserted
