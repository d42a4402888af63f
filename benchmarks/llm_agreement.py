"""How often an LLM, the local judge and the cascade agree with people. The LLM's replies come from files.

Usage: python benchmarks/llm_agreement.py export DATA FOLDER SET... [--rows N] [--seed N] [--after FOLDER]
       python benchmarks/llm_agreement.py score DATA FOLDER [--misses]

A SET is such as faithfulness/fit/wice. `export` writes the prompts of the LLM judge and of the cascade,
shuffled and without labels, to FOLDER/prompts. Have a model answer them in FOLDER/replies/*.txt, one line
each: the item's number, a space and the JSON. `score` reads those through the product's own parsing. After a
change to a judge, the same `export` adds only the prompts that are new.
"""

import argparse
import asyncio
import gzip
import json
import random
import statistics
from collections import defaultdict
from pathlib import Path

from local_judge import KeptModels, balanced_accuracy, figure

from ragstage.judges.caching import CachingJudge
from ragstage.judges.cascade import CascadeJudge
from ragstage.judges.llm.judge import LlmJudge
from ragstage.judges.llm.prompt import PromptResult
from ragstage.judges.local.heads import fitted_heads
from ragstage.judges.local.judge import LocalJudge, with_models, without_models
from ragstage.metrics.judged import sample_for
from ragstage.records.base import digest
from ragstage.records.case import Case
from ragstage.records.judgement import Assessment, Usage
from ragstage.records.settings import JudgeSettings
from ragstage.records.trace import Chunk, Trace
from ragstage.run.answers import assess_as_read
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database

LONGEST_FILE = 25_000
HEAD = "SYSTEM MESSAGE, the same for each item\n\n{}\n\nITEMS: a number, then the user message\n\n"


def load(data, name):
    with gzip.open(data / f"{name}.jsonl.gz") as file:
        return {row["id"]: row | {"set": name} for row in map(json.loads, file)}


def context_size(row):
    return sum(map(len, row.get("context", ())))


def draw(arguments):
    """Equal numbers from each set, a third of them bad. Groups, and then rows, of `--after` come last."""
    drawn, rng = [], random.Random(arguments.seed)
    earlier = rows_of(arguments.data, arguments.after) if arguments.after else []
    for place, name in enumerate(arguments.sets):
        rows = list(load(arguments.data, name).values())
        median = statistics.median(map(context_size, rows))
        rows = [row for row in rows if context_size(row) <= median or not arguments.short]
        ids, groups = ({row[key] for row in earlier if row["set"] == name} for key in ("id", "group"))
        wanted, chosen = len(range(place, arguments.rows, len(arguments.sets))), []
        for label, total in enumerate((wanted // 3, wanted)):
            for seen in range(3):
                pool = [
                    row
                    for row in rows
                    if row["label"] == label and (row["group"] in groups) + (row["id"] in ids) == seen
                ]
                chosen += rng.sample(pool, min(total - len(chosen), len(pool)))
        drawn_groups = [row["group"] for row in chosen]
        print(
            f"{name}: {len(chosen)} rows, {sum(not row['label'] for row in chosen)} bad, in "
            f"{len(set(drawn_groups))} groups; {sum(group in groups for group in drawn_groups)} of earlier "
            f"groups, {sum(row['id'] in ids for row in chosen)} drawn before; median context "
            f"{statistics.median(map(context_size, chosen)):,.0f} characters, of the set {median:,.0f}"
        )
        drawn += chosen
    rng.shuffle(drawn)
    return drawn


def rows_of(data, folder):
    items = json.loads((folder / "items.json").read_text())
    sets = {name: load(data, name) for name in {item["set"] for item in items}}
    return [sets[item["set"]][item["id"]] for item in items]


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


class KeptLocalJudge(LocalJudge):
    def __init__(self, path):
        super().__init__()
        self.models = KeptModels(path)

    async def assess(self, criterion, sample):
        return without_models(criterion, sample) or with_models(
            criterion, sample, self.models, fitted_heads()
        )


def judges_asking(reply_to, folder, keep):
    llm = llm_asking(reply_to)
    local = CachingJudge(KeptLocalJudge(keep), ReplyCache(Database(folder / "verdicts")))
    return {"LLM": llm, "local": local, "cascade": CascadeJudge(local, llm)}


def export(arguments):
    """Each judge's prompts go to files of their own, so that no reader need see an answer twice."""
    folder, rows, prompts = arguments.folder, draw(arguments), []
    index = folder / "numbers.json"
    numbers = json.loads(index.read_text()) if index.exists() else {}
    for part in ("prompts", "replies"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for name, judge in judges_asking(
        lambda prompt: prompts.append(prompt) or "", folder, arguments.keep
    ).items():
        for row in rows:
            assess(judge, row)
        by_system, files = defaultdict(list), []
        for prompt in prompts:
            if (key := digest(prompt.system, prompt.user)) not in numbers:
                numbers[key] = str(len(numbers) + 1)
                by_system[prompt.system].append(f"{numbers[key]} {prompt.user}\n\n")
        for system, lines in by_system.items():
            files.append(head := HEAD.format(system))
            for line in lines:
                if len(files[-1] + line) > LONGEST_FILE and files[-1] != head:
                    files.append(head)
                files[-1] += line
        for number, text in enumerate(files, len(list(folder.glob("prompts/*"))) + 1):
            (folder / "prompts" / f"{number:02}-{name.lower()}.txt").write_text(text, "utf-8")
        print(f"{name}: {sum(map(len, by_system.values()))} new prompts in {len(files)} files")
    index.write_text(json.dumps(numbers))
    (folder / "items.json").write_text(json.dumps([{"set": row["set"], "id": row["id"]} for row in rows]))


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
    folder, rows = arguments.folder, rows_of(arguments.data, arguments.folder)
    numbers = json.loads((folder / "numbers.json").read_text())
    lines = (
        line for file in sorted(folder.glob("replies/*")) for line in file.read_text("utf-8").splitlines()
    )
    replies = dict(line.strip().split(" ", 1) for line in lines if " " in line.strip())

    def reply_to(prompt):
        if not (number := numbers.get(digest(prompt.system, prompt.user))):
            raise SystemExit("A judge has changed since the export. Run the same export again.")
        return replies.get(number, "")

    print("| Data | Judge | Rows | Unscored | Good passed | Bad caught | Balanced | Calls | Tokens a row |")
    print("|---" * 9 + "|")
    for name, judge in judges_asking(reply_to, folder, arguments.keep).items():
        pairs = [(row, assess(judge, row)) for row in rows]
        for number, (row, found) in enumerate(pairs, 1):
            if found.status == "failed" or (arguments.misses and passes(row, found) != row["label"]):
                print(f"Row {number}, {name}: {found.status}, passed: {passes(row, found)}, {found.reason}")
        show("all", name, pairs)
        for one in sorted({row["set"] for row in rows}):
            show(one, name, [pair for pair in pairs if pair[0]["set"] == one])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["export", "score"])
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("folder", type=Path, help="for the prompts and the replies")
    parser.add_argument("sets", nargs="*", help="sets of one criterion")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--short", action="store_true", help="draw from the shorter half of each set's contexts"
    )
    parser.add_argument(
        "--after", type=Path, help="an earlier export, whose groups are left out where possible"
    )
    parser.add_argument("--keep", help="a file in which to keep the local models' outputs between runs")
    parser.add_argument("--misses", action="store_true", help="list disagreements; for fit/ sets only")
    arguments = parser.parse_args()
    {"export": export, "score": score}[arguments.action](arguments)


if __name__ == "__main__":
    main()
