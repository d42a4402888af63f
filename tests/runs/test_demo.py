def test_the_demo_applies_the_advised_fix_and_gains(cli):
    story = cli("demo", "--judge", "exact", "--json").json
    before, after = story["before"]["stages"], story["after"]["stages"]
    assert max(before, key=lambda stage: before[stage]["cases"]) == "chunking"
    assert "chunks" in story["fix"] and "chunking" not in after
    gain, promised = story["comparison"]["metrics"]["correctness"], before["chunking"]["recoverable"]
    assert gain["verdict"] == "better" and promised["low"] < gain["mean"] < promised["high"]


def test_the_demo_prints_what_compare_prints(cli):
    shown = cli("demo", "--judge", "exact").stdout
    compared = cli("compare").stdout
    assert compared in shown and "Better on" in compared
