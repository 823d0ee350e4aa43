"""Records one scored iteration. Start `loopledger serve`, run this, then `loopledger show incident-4711`."""

import loopledger

NOTES = {
    "pool": "requests time out while the database is idle",
    "locks": "the database is slow during a batch job",
    "cache": "load comes in waves after a deploy",
}

recorder = loopledger.Recorder()


@loopledger.tool
def query_metrics(name: str, window: str) -> list[float]:
    return [0.2, 0.9, 1.0]


@loopledger.step("retrieval")
def retrieve(report: str) -> dict:
    words = set(report.split())
    return {"ranked": {"notes": sorted(NOTES, key=lambda note: -len(words & set(NOTES[note].split())))}}


def main() -> None:
    report = "requests to the database time out"
    with (
        recorder.run("incident-4711", labels={"version": "v2"}) as run,
        run.iteration(input=report, expected={"ranked": {"notes": ["pool"]}}) as iteration,
    ):
        best = retrieve(report)["ranked"]["notes"][0]
        with iteration.step("final_answer") as step:
            usage = query_metrics(f"{best}_usage", window="10m")
            step.output = iteration.output = f"Look at the {best}: its use reached {usage[-1]:.0%}."
    print(iteration.output, f"Events still to send: {recorder.flush()}", sep="\n")


if __name__ == "__main__":
    main()
