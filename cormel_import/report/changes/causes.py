"""Pick, among the effects of one fault, the one that is nearest to its cause."""

from collections.abc import Sequence

from cormel_import.report.changes.effects import Effect
from cormel_import.report.features.model import MIN_TRACES
from cormel_import.report.statistics.search import TIE_SCORE_SHARE
from cormel_import.tracing.calls import EXCEPTION_TYPE, OPERATION, SELF_TIME, SERVICE

# The kinds of feature that make requests take longer.
LATENCY_KINDS = ("call count", "slow", "call")
# A narrower error replaces a wider one if it leaves out steady errors of this share of the excess.
MIN_STEADY_SHARE = 0.1


def choose_cause(effects: Sequence[Effect]) -> Effect:
    """Pick the cause among effects of much the same traces.

    An error comes first, unless only callers saw it and the callee is slow: that is a timeout.
    Errors and timeouts bring retries, so a count is the cause only where there are none.
    """
    by_kind = {
        kind: [effect for effect in effects if effect.rise.feature.kind == kind]
        for kind in LATENCY_KINDS
    }
    if errors := [effect for effect in effects if effect.is_error]:
        error = _best_error(errors)
        # A delay above the failing call is its caller's pause between attempts.
        error_depth = round(error.rise.feature.depth)
        below = [each for each in by_kind["slow"] if round(each.rise.feature.depth) >= error_depth]
        return _best_delay(below) if error.is_seen_only_by_caller and below else error
    if by_kind["call count"]:
        return topmost_count(by_kind["call count"])
    if delays := by_kind["slow"] or by_kind["call"]:
        return _best_delay(delays)
    return min(_nearly_widest(effects), key=_message_rank)


def topmost_count(counts: Sequence[Effect]) -> Effect:
    """Pick the repeated call that is nearest the root. Whatever it calls is repeated too."""
    callees = {effect.rise.feature.condition.call[SERVICE] for effect in counts}

    def rank(effect: Effect) -> tuple[bool, int]:
        feature = effect.rise.feature
        is_called_by_another = feature.service in callees - {feature.condition.call[SERVICE]}
        return is_called_by_another, round(feature.depth)

    return min(counts, key=rank)


def _best_error(errors: Sequence[Effect]) -> Effect:
    """Pick the error with the new failures and the fewest steady ones, or else the most general."""
    candidates = _nearly_widest(errors)
    most = max(effect.rise.excess for effect in candidates)
    fewest_steady = min(effect.rise.steady_hits for effect in candidates)

    def rank(effect: Effect) -> tuple[bool, bool, bool, int]:
        rise = effect.rise
        call = rise.feature.condition.call
        has_steady_errors = rise.steady_hits - fewest_steady > MIN_STEADY_SHARE * rise.excess
        is_too_narrow = rise.excess + MIN_TRACES <= most
        is_link = rise.feature.kind == "link error"
        return has_steady_errors, is_too_narrow, not is_link, len(call)

    return min(candidates, key=rank)


def _best_delay(delays: Sequence[Effect]) -> Effect:
    """Pick the delay that adds most time, and of similar ones that which says most."""

    def added_seconds(effect: Effect) -> float:
        return (effect.value - effect.usual_value) * effect.rise.excess

    def rank(effect: Effect) -> tuple[bool, bool]:
        condition = effect.rise.feature.condition
        # A wait before the first child is a part of the self time.
        is_self_time = condition.timing is not None and condition.timing.measure == SELF_TIME
        return is_self_time, OPERATION not in condition.call

    most = max(map(added_seconds, delays))
    return min(
        (delay for delay in delays if added_seconds(delay) >= TIE_SCORE_SHARE * most), key=rank
    )


def _message_rank(effect: Effect) -> tuple[bool, int, int]:
    """Put an exception first, then any new message, and the deepest of each."""
    feature = effect.rise.feature
    is_exception = EXCEPTION_TYPE in feature.condition.with_message
    return not is_exception, feature.kind == "missing log line", -round(feature.depth)


def _nearly_widest(effects: Sequence[Effect]) -> list[Effect]:
    most = max(effect.rise.excess for effect in effects)
    return [effect for effect in effects if effect.rise.excess >= TIE_SCORE_SHARE * most]
