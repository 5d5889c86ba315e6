"""The manual's commands and code, in a folder that has the files which they name."""

import re
import shlex
import shutil
import signal
import textwrap
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from hmmlearn.hmm import GaussianHMM
from sklearn.model_selection import GridSearchCV

import stream_sba as sba
from stream_sba.cli.main import main
from stream_sba.demo import scenes, walkers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "models/english.md", ROOT / "examples/README.md"]
ENDLESS = {"serve", "subscribe", "listen", "mic", "bridge", "record", "dashboard"}  # these have tests of their own


def blocks(page, language):
    return [textwrap.dedent(text) for text in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def having(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda p: p.name)


@pytest.fixture
def folder(speech, gait, english, rng, tmp_path, monkeypatch):
    """With a server. Trials are tables, since the tests have no writer of C3D with names."""
    monkeypatch.chdir(tmp_path)
    for name in "speech.wav", "speech.flac", "line.wav", "hello.wav", "talk.wav":
        soundfile.write(name, speech.rows, 16_000)
    Path("phonemes.txt").write_text("sh iy s iy z")
    gait.save("gait.sba")
    lines = ["file,label,group"]
    for person, day in ((person, day) for person in scenes.WALKING for day in "ab"):
        rows = walkers.simulate(person, 2, rng).reshape(2 * walkers.RATE, -1)
        header = ",".join(["time", *(f"m{i // 3}.{'xyz'[i % 3]}" for i in range(rows.shape[1]))])
        (trial := Path("trials", person, f"{day}.csv")).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(trial, np.c_[np.arange(len(rows)) / walkers.RATE, rows], delimiter=",", header=header, comments="")
        lines.append(f"{trial},{person},{day}")
    for name in "train", "test", "all":
        Path(f"{name}.csv").write_text("\n".join(lines))
    shutil.copy(trial, "trial.csv"), shutil.copy(trial, "today.csv")
    with scenes.serving({"english": english}, record="today.mcap") as server:
        list(scenes.pour(speech.chunks(), sba.Sender("alice", 16_000, frames=server.frames)))
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with scenes.serving({"english": english, "gait": "gait.sba", "new": english}) as server:
        yield server
    for number, handler in handlers.items():
        signal.signal(number, handler)


@having("sh")
def test_commands(page, folder):
    """Those that need a device, a cluster, a pipe or Ctrl-C are only parsed."""
    for line in re.findall("(?<![\\w/-])stream-sba (.*)", "".join(blocks(page, "sh"))):
        line, _, piped = line.partition(" > ")[0].replace(".c3d", ".csv").partition(" < ")
        name, *words = shlex.split(line, comments=True)
        if name in ENDLESS or {"--cluster", "--loop"} & set(words) or ("-" in words and not piped):
            command = main.commands[name] if name != "bridge" else main.commands[name].commands[words.pop(0)]
            command.make_parser(command.context_class(command)).parse_args(words)
            continue
        words += ["--frames", folder.frames] * (name in ("send", "replay", "status", "reload"))
        words += ["--speed", "0"] * (name in ("send", "replay"))
        words += ["--model", "english"] * (name == "send" and words[0].startswith("speech"))
        done = CliRunner().invoke(main, [name, *words], Path(piped).read_text() if piped else None)
        assert done.exit_code == 0, (line, done.output, done.exception)


@having("python")
def test_code(page, folder, speech, rng, monkeypatch):
    """The subscriber's loop has no end, so here it has no turns."""
    sequences = [rng.normal(i % 2, 1, (60, 2)) for i in range(8)]
    names = {"chunks": np.array_split(speech.rows, 200), "face": Mock(), "sba": sba, "GridSearchCV": GridSearchCV}
    names |= {"walks": sequences[:3], "take": rng.normal(size=(150, 2)), "sequences": sequences, "labels": 4 * [0, 1]}
    names |= {name: GaussianHMM(1).fit(sequences[i]) for i, name in enumerate(["walk_hmm", "run_hmm"])}
    monkeypatch.setattr(sba.Subscriber, "__iter__", lambda _: iter(()))
    monkeypatch.setattr(sba, "Sender", partial(sba.Sender, frames=folder.frames, model="english"))
    monkeypatch.setattr(sba, "Subscriber", partial(sba.Subscriber, folder.labels))
    for code in blocks(page, "python"):
        exec(compile(code, page, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (file, anchor)
