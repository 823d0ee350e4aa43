"""Lays out the answer of `locate`."""

from loopledger.analysis.location import Change, Location, StageSide, change_text, level_text
from loopledger.cli.output import Block, Heading, Table
from loopledger.cli.text import NO_STAGE, one_line


def location_blocks(location: Location) -> list[Block]:
    blocks: list[Block] = [location.sentence]
    if not (location.baseline.runs and location.candidate.runs):
        return blocks
    if location.also_moved:
        later = ", ".join(stage or NO_STAGE for stage in location.also_moved)
        blocks.append(f"Later stages also moved, and may mend with it: {later}.")
    if location.not_compared:
        blocks.append(
            "Not compared, since different evaluator versions scored the cohorts: "
            f"{', '.join(location.not_compared)}. `loopledger evaluate` scores both with the present version."
        )
    for which, names in (("baseline", location.only_baseline), ("candidate", location.only_candidate)):
        if names:
            blocks.append(
                f"Not compared, since only the {which} has them: {one_line(', '.join(names), 400)}."
            )
    if location.stages:
        blocks += [
            Heading(f"Stages: {location.baseline.cohort} → {location.candidate.cohort}"),
            _stages(location),
        ]
    notes = [
        "A change is like for like: at the same kind"
        + (", case" if location.by_case else "")
        + " and quality of earlier stages. Inherited fails follow an earlier stage's."
    ]
    for name, side in (("baseline", location.baseline), ("candidate", location.candidate)):
        if side.sampled_one_in > 1:
            notes.append(f"The {name} is a sample of one run in {side.sampled_one_in}.")
    blocks += [" ".join(notes)] if location.stages else []
    shares = [
        (name.replace("_", " "), change)
        for name, change in location.shares.items()
        if change.moved or (name != "missing_stages" and (change.baseline or change.candidate))
    ]
    if shares:
        rows = [[name, _levels(change), _change(change), "worse" * change.moved] for name, change in shares]
        blocks += [
            Heading("Iterations left out of the scores"),
            Table(["", "share", "change (95%)", ""], rows),
        ]
    if location.worst:
        rows = [
            [
                each.run_id,
                each.kind,
                "–" if each.value is None else f"{each.value:.3g}",
                one_line(each.explanation, 200),
            ]
            for each in location.worst
        ]
        blocks += [Heading(f"Worst on {location.metric}"), Table(["run", "kind", "value", "why"], rows)]
        blocks.append("`loopledger show RUN` opens one.")
    return blocks


def _stages(location: Location) -> Table:
    def both(old: StageSide, new: StageSide, field: str) -> str:
        return f"{getattr(old, field):,} → {getattr(new, field):,}"

    counted = {"n": "n", "own fails": "own_fails", "inherited": "inherited_fails"}
    if any(stage.baseline.left_out or stage.candidate.left_out for stage in location.stages):
        counted["left out"] = "left_out"
    rows = [
        [
            stage.stage or NO_STAGE,
            ("FIRST" if stage.stage == (location.stage or "") else "also") * stage.moved,
            _levels(stage.mean),
            _change(stage.mean),
            *(both(stage.baseline, stage.candidate, field) for field in counted.values()),
            _change(stage.hard_fail_rate),
        ]
        for stage in location.stages
    ]
    return Table(["stage", "moved", "mean", "change (95%)", *counted, "fails, change (95%)"], rows)


def _levels(change: Change | None) -> str:
    return (
        f"{level_text(change, change.baseline)} → {level_text(change, change.candidate)}" if change else "–"
    )


def _change(change: Change | None) -> str:
    return change_text(change).replace("95% interval ", "").replace(" points", "") if change else "–"
