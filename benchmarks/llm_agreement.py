"""How often an LLM, the local judge and the cascade agree with people. The LLM's replies come from files.

Usage: python benchmarks/llm_agreement.py export DATA FOLDER SET... [--rows N] [--seed N]
       python benchmarks/llm_agreement.py score DATA FOLDER [--llm-only] [--misses]

A SET is such as faithfulness/fit/wice. `export` writes the product's prompts, shuffled and without labels, to
FOLDER/prompts. Have a model answer them in FOLDER/replies/*.txt, one line each: the item's number, a space
and the JSON. `score` reads those through the product's own parsing.
"""

import argparse
import asyncio
import gzip
import json
import random
import statistics
from collections import Counter, defaultdict
from pathlib import Path

import msgspec
from local_judge import balanced_accuracy, figure

from ragstage.judges.cascade import CascadeJudge
from ragstage.judges.llm.judge import LlmJudge
from ragstage.judges.llm.prompt import PromptResult
from ragstage.judges.llm.shapes import parse_reply
from ragstage.judges.registry import open_judge
from ragstage.metrics.judged import sample_for
from ragstage.records.case import Case
from ragstage.records.judgement import Assessment, Usage
from ragstage.records.settings import JudgeSettings
from ragstage.records.trace import Chunk, Trace
from ragstage.run.answers import assess_as_read
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database
from ragstage.text.terms import words

LONGEST_FILE = 25_000
HEAD = "SYSTEM MESSAGE, the same for each item\n\n{}\n\nITEMS: a number, then the user message\n\n"


def load(data, name):
    with gzip.open(data / f"{name}.jsonl.gz") as file:
        return {row["id"]: row | {"set": name} for row in map(json.loads, file)}


def draw(data, names, how_many, rng):
    """Equal numbers from each set's rows with no more than its median context, a third of them bad."""
    drawn = []
    for place, name in enumerate(names):
        rows = list(load(data, name).values())
        sizes = [sum(map(len, row.get("context", ()))) for row in rows]
        median = statistics.median(sizes)
        rows = [row for row, size in zip(rows, sizes, strict=True) if size <= median]
        wanted = len(range(place, how_many, len(names)))
        for label, count in enumerate((wanted // 3, wanted - wanted // 3)):
            drawn += rng.sample([row for row in rows if row["label"] == label], count)
    rng.shuffle(drawn)
    return drawn


def assess(judge, row):
    criterion, reference = row["set"].partition("/")[0], row.get("reference", ())
    references = (reference,) if isinstance(reference, str) else tuple(reference)
    case = Case(row["id"], row.get("question", ""), reference=references)
    trace = Trace(context=tuple(map(Chunk, row.get("context", ()))), answer=row["answer"])
    sample = sample_for(criterion, case, trace)
    return sample if isinstance(sample, Assessment) else asyncio.run(assess_as_read(judge, criterion, sample))


def llm_asking(reply_to):
    """The product's LLM judge, with a function of the prompt in place of a server."""

    async def ask(prompt):
        usage, text = Usage(1, prompt.estimated_tokens), reply_to(prompt)
        try:
            return PromptResult(usage, prompt.parse(text), raw=text)
        except ValueError as error:
            return PromptResult(usage, failure=f"the reply was malformed ({error})")

    judge = LlmJudge(JudgeSettings("openai:files"), {})
    judge.client.ask = ask
    return judge


def export(arguments):
    rows = draw(arguments.data, arguments.sets, arguments.rows, random.Random(arguments.seed))
    items, by_system, prompts = [], defaultdict(list), []
    judge = llm_asking(lambda prompt: prompts.append(prompt) or "")
    for number, row in enumerate(rows, 1):
        prompts.clear()
        assess(judge, row)
        items.append({"set": row["set"], "id": row["id"], "user": prompts[0].user if prompts else None})
        if prompts:
            by_system[prompts[0].system].append(f"{number} {prompts[0].user}\n\n")
    files = []
    for system, lines in by_system.items():
        head = HEAD.format(system)
        files.append(head)
        for line in lines:
            if len(files[-1] + line) > LONGEST_FILE and files[-1] != head:
                files.append(head)
            files[-1] += line
    (arguments.folder / "prompts").mkdir(parents=True)
    (arguments.folder / "replies").mkdir()
    for number, text in enumerate(files, 1):
        (arguments.folder / "prompts" / f"{number:02}.txt").write_text(text, "utf-8")
    (arguments.folder / "items.json").write_text(json.dumps(items))
    print(f"{sum(map(len, by_system.values()))} prompts for {len(rows)} rows, in {len(files)} files")


def reply_for(prompt, item, replies, counts):
    """The item's reply. The cascade asks about some sentences only, and gets the verdicts given on those."""
    text = replies.get(item["number"], "")
    if prompt.user == item["user"] or "sentences" not in prompt.data or not text:
        return text
    try:
        reply = msgspec.to_builtins(parse_reply(text, prompt.reply_type))
    except ValueError:
        return text
    counts["derived"] += 1
    exported = {int(n): set(words(said)) for n, said in json.loads(item["user"])["sentences"].items()}
    verdicts = {one["n"]: one for one in reply["sentences"]}
    if verdicts.keys() != exported.keys():
        return text
    sentences = []
    for number, sentence in prompt.data["sentences"].items():
        asked = set(words(sentence))
        nearest = max(exported, key=lambda n: (len(asked & exported[n]), -len(exported[n])))
        sentences.append(verdicts[nearest] | {"n": number})
    return json.dumps(reply | {"sentences": sentences})


def passes(row, assessment):
    if assessment.status != "scored":
        return None
    if row["set"].startswith("correctness"):
        return assessment.label == "correct"
    return all(claim.verdict == "supported" for claim in assessment.claims)


def show(name, judge, pairs):
    rows, decisions = [row for row, _ in pairs], [passes(*pair) for pair in pairs]
    scored = [
        (row["label"], passed) for row, passed in zip(rows, decisions, strict=True) if passed is not None
    ]
    bad, good = ([passed == label for is_good, passed in scored if is_good == label] for label in (0, 1))
    usage = sum((found.usage or Usage() for _, found in pairs), Usage())
    print(
        f"| {name} | {judge} | {len(rows)} | {decisions.count(None)} | {sum(good) / max(len(good), 1):.1%} "
        f"| {sum(bad) / max(len(bad), 1):.1%} | {figure(rows, decisions, balanced_accuracy)} "
        f"| {usage.calls} | {usage.input_tokens / len(rows):,.0f} |"
    )


def score(arguments):
    folder, counts, asking = arguments.folder, Counter(), {}
    items = json.loads((folder / "items.json").read_text())
    sets = {name: load(arguments.data, name) for name in sorted({item["set"] for item in items})}
    lines = (
        line for file in sorted(folder.glob("replies/*")) for line in file.read_text("utf-8").splitlines()
    )
    replies = dict(line.strip().split(" ", 1) for line in lines if " " in line.strip())
    judges = {"LLM": llm_asking(lambda prompt: reply_for(prompt, asking, replies, counts))}
    if not arguments.llm_only:
        judges["local"] = open_judge(JudgeSettings("local"), ReplyCache(Database(folder / "local-verdicts")))
        judges["cascade"] = CascadeJudge(judges["local"], judges["LLM"])
    print("| Data | Judge | Rows | Unscored | Good passed | Bad caught | Balanced | Calls | Tokens a row |")
    print("|---" * 9 + "|")
    for name, judge in judges.items():
        pairs = []
        for number, item in enumerate(items, 1):
            asking.update(item, number=str(number))
            row = sets[item["set"]][item["id"]]
            pairs.append((row, found := assess(judge, row)))
            if found.status == "failed" or (arguments.misses and passes(row, found) != row["label"]):
                print(f"Item {number}, {name}: {found.status}, passed: {passes(row, found)}, {found.reason}")
        show("all", name, pairs)
        for one in sets:
            show(one, name, [pair for pair in pairs if pair[0]["set"] == one])
        if derived := counts.pop("derived", 0):
            print(f"{derived} prompts ({name}) were not exported, and took their sentences' verdicts.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["export", "score"])
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("folder", type=Path, help="for the prompts and the replies")
    parser.add_argument("sets", nargs="*", help="sets of one criterion")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--llm-only", action="store_true", help="leave out the local judge and the cascade")
    parser.add_argument("--misses", action="store_true", help="list disagreements; for fit/ sets only")
    arguments = parser.parse_args()
    {"export": export, "score": score}[arguments.action](arguments)


if __name__ == "__main__":
    main()
