from loopledger.evaluators import Effect, gate


@gate(stage="suspect", tools="rank_suspects")
def earliest_signal_ranks_first(effects: list[Effect]) -> bool | str:
    if not effects:
        return "expected a ranking of suspects"
    suspects = effects[-1].arguments["suspects"]
    earliest = min(suspects, key=lambda suspect: suspect["rose_at"])
    return suspects[0] == earliest or f"expected {earliest['service']} first, since it rose first"
