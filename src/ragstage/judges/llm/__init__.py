"""The judge that asks a large language model, over OpenAI's or Anthropic's API.

`judge.LlmJudge` turns a criterion into prompts (`grounding`, `answers`, `rubric`). `client.Client` gets a
validated reply to any `prompt.Prompt`, with the cache, retries and limits. Test set synthesis uses it too.
"""
