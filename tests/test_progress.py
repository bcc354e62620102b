from itertools import count

from unswayed import progress


def test_silent_until_shown_and_then_a_log_gets_plain_lines(capsys, monkeypatch):
    monkeypatch.setattr(progress, "monotonic", count(step=20).__next__)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    progress.say("unseen")
    with progress.showing(), progress.track("Encoding", 4000) as advance:
        progress.say("[red]as typed[/red]")
        advance(1000)
        advance(1000)
    said, logged = capsys.readouterr().err.splitlines()
    assert said == "[red]as typed[/red]" and logged.startswith("Encoding: 2,000 of 4,000")
