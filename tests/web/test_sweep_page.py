import ragstage

CASES = [{"question": f"q{n}", "evidence": [f"fact number {n}"]} for n in range(24)]
PROMPT = "<img src=x onerror=alert(1)>"


def build(prompt="plain"):
    def retrieve(query, k):
        return (["noise"] * (3 if prompt == "plain" else 1) + [f"fact number {query[1:]}"] + ["more"] * 9)[:k]

    return {"retrieve": retrieve}


def test_a_sweep_has_a_page_in_the_app_and_a_report_of_its_own(connect, cli, page, workspace):
    assert "No sweeps yet" in connect().get("/sweeps").text
    found = ragstage.sweep(CASES, build, vary={"prompt": [PROMPT], "k": [1, 2, 4]}, k=1, judge=None)
    client = connect()
    assert f'href="/runs/{found.best.run}"' in client.get(f"/sweeps/{found.id}").text
    assert f'href="/sweeps/{found.id}"' in client.get(f"/runs/{found.best.run}").text
    assert "No runs yet" in client.get("/").text and client.get("/sweeps/none").status_code == 404
    cli("report", "--out", "sweep.html")
    page.goto((workspace / "sweep.html").as_uri())
    assert page.inner_text("h1").startswith(f"prompt={PROMPT} k=2 improves context.recall by +1.000")
    assert page.locator("#frontier .plot .series-0 .marker").count() == 2
    assert page.locator("#effects tbody tr").count() == 4 and page.locator("#losses tbody tr").count() == 1
