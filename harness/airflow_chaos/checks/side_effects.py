"""`repeated-side-effect` and `missing-side-effect`: a request that changes something takes effect once."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from airflow_chaos.checks import repairs
from airflow_chaos.checks.alarms import is_alarm
from airflow_chaos.checks.digest import Digest
from airflow_chaos.checks.finding import about
from airflow_chaos.checks.story import Story
from airflow_chaos.history import Compared, History, Requested
from airflow_chaos.results import Finding
from airflow_chaos.wording import quote, times

_Route = tuple[str, str, str]  # service, method, path
_PART = re.compile(r"[^/?&=]+")


def check_side_effects(history: History) -> Iterator[Finding]:
    digest = Digest.of(history)
    if digest.start.clean is None:
        return
    effects = _effects(request for request in digest.each(Requested) if not is_alarm(digest, request.of))
    clean_effects = _effects(digest.start.clean.requests)
    shared = {_route(request) for request in effects} & {_route(request) for request in clean_effects}
    routes, clean_routes = _by_route(effects, shared), _by_route(clean_effects, shared)
    story = Story(digest)
    complete = bool(digest.each(Compared)) and digest.state_of_run(digest.end) == "success"
    reported = set()
    for route in routes | clean_routes:
        made, clean = routes[route], clean_routes[route]
        counts, clean_counts = (Counter(request.fingerprint for request in each) for each in (made, clean))
        # Bodies may hold times or random ids, so a fingerprint counts only where the clean run has it too.
        repeated = [
            each for each in made if each.fingerprint and 0 < clean_counts[each.fingerprint] < counts[each.fingerprint]
        ]
        service, method, path = route
        family = service, method, _without_ids(path)
        if (len(made) > len(clean) or repeated) and ("repeated", family) not in reported:
            reported.add(("repeated", family))
            yield _repeat(story, route, made, len(clean), repeated)
        elif len(made) < len(clean) and complete and ("missing", family) not in reported:
            reported.add(("missing", family))
            yield _loss(story, route, len(made), clean)


def _effects(requests: Iterable[Requested]) -> list[Requested]:
    return [request for request in requests if request.took_effect and not request.exempt]


def _route(request: Requested) -> _Route:
    return request.service, request.method, request.path


def _without_ids(path: str) -> str:
    def hide(part: re.Match[str]) -> str:
        is_id = re.search(r"\d", part[0]) and not re.fullmatch(r"v\d+", part[0])
        return "*" if is_id else part[0]

    return _PART.sub(hide, path)


def _by_route(requests: list[Requested], shared: set[_Route]) -> dict[_Route, list[Requested]]:
    """A path that only one of the runs used may hold a generated id, and is counted with others like it."""
    routes = defaultdict(list)
    for request in requests:
        route = _route(request)
        routes[route if route in shared else (*route[:2], _without_ids(request.path))].append(request)
    return routes


def _subject(route: _Route) -> str:
    service, method, path = route
    return f"{service} {method} {_without_ids(path)}"


def _summary(story: Story, route: _Route, made: int, clean: int) -> str:
    service, method, path = route
    here = f"took effect {times(made)}" if made else "never took effect"
    there = f"makes it {times(clean)}" if clean else "never makes it"
    return f"{story.opening()} `{method} {path}` {here} on `{service}`, where a clean run {there}."


def _repeat(story: Story, route: _Route, made: list[Requested], clean: int, repeated: list[Requested]) -> Finding:
    message = _summary(story, route, len(made), clean)
    if len(made) <= clean:
        message = f"{story.opening()} the same `{route[1]} {route[2]}` took effect on `{route[0]}` more than once."
    suspect = story.suspect(request.of for request in repeated or made)
    shown = next((request for request in repeated or made if suspect and request.of == suspect.of), made[0])
    if suspect:
        message += " " + story.tell(suspect, f"sent {quote(shown.body, 80)}" if shown.body else "sent it")
    return about(
        shown.of,
        "repeated-side-effect",
        message,
        subject=_subject(route),
        statement=f"{shown.method} {shown.path}",
        repair=repairs.NO_KEY,
    )


def _loss(story: Story, route: _Route, made: int, clean: list[Requested]) -> Finding:
    message, sender = _summary(story, route, made, len(clean)), clean[-1]
    victim = story.victim
    return about(
        victim.of if victim else sender.of,
        "missing-side-effect",
        f"{message} {story.tell_loss(victim)}" if victim else message,
        subject=_subject(route),
        statement=f"{sender.method} {sender.path}",
        repair=repairs.LOST_REQUEST,
    )
