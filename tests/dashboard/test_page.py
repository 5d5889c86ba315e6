"""Headless Chromium against a real dashboard and server."""

import os
import shutil
from contextlib import ExitStack

import pytest
import soundfile
from browser import GESTURES, SPEECH, Sensor, chromium, dashboard, show_examples
from playwright.sync_api import expect
from support import run

import stream_sba as sba
from stream_sba.demo import scenes

pytestmark = pytest.mark.skipif(
    not shutil.which("chromium") and "STREAM_SBA_CI" not in os.environ, reason="needs Chromium"
)
expect.set_options(timeout=60_000)

NOTE_LABELS = """label => {
  window.seen = [];
  new MutationObserver(() => seen.push(label.textContent)).observe(label, { childList: true });
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("d")


@pytest.fixture(scope="module")
def running(folder):
    with dashboard(folder) as found:
        yield found
    assert "Traceback" not in (folder / "log").read_text()


@pytest.fixture(scope="module")
def browser(folder):
    soundfile.write(folder / "speech.wav", *soundfile.read(SPEECH))
    with chromium(folder / "speech.wav") as found:
        yield found


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
    yield page
    page.close()
    assert not problems


def test_speech_through_the_microphone_yields_phonemes(page, running):
    page.goto(running.address)
    page.get_by_role("button", name="Use microphone").click()
    page.get_by_label("microphone", exact=True).locator(".label").evaluate(NOTE_LABELS)
    page.wait_for_function("() => ['sh', 'iy', 'uw', 'ow', 'z'].every((phoneme) => seen.includes(phoneme))")
    expect(page.get_by_label("A mouth that follows the speech")).to_be_visible()
    page.get_by_role("button", name="Stop microphone").click()
    expect(page.locator(".model")).to_have_text("ended")


def test_three_gestures_are_taught_and_then_recognized_while_rest_is_not(page, running, folder):
    page.goto(running.address)
    with Sensor("glove", running.frames) as sensor:
        page.get_by_role("button", name="Teach glove").click()
        show_examples(page, sensor)
        page.reload()
        expect(page.locator("#examples li")).to_have_count(15)
        page.get_by_role("button", name="Train").click()
        expect(page.locator("#result")).to_contain_text("Live: 3 classes")
        label = page.get_by_label("glove", exact=True).locator(".label")
        for gesture in 2 * list(GESTURES):
            expect(label).to_have_text("none of these")
            label.evaluate(NOTE_LABELS)
            sensor.perform(None)
            assert page.evaluate("seen") == []
            sensor.perform(gesture)
            sensor.perform(None, 1.5)
            page.wait_for_function("() => seen.length && seen.at(-1) == 'none of these'")
            assert set(page.evaluate("seen")) == {gesture, "none of these"}
    page.get_by_label("Class of example 1 of lift").fill("<b>raise</b>")
    page.keyboard.press("Tab")
    expect(page.get_by_role("heading", name="<b>raise</b> · 1")).to_be_visible()
    page.get_by_label("Delete example 1 of <b>raise</b>").click()
    expect(page.locator("#examples li")).to_have_count(14)
    run("train", folder / "lessons" / "glove" / "train.csv", "-o", folder / "again.sba")
    assert sba.load(folder / "again.sba").labels == tuple(sorted(GESTURES))
    assert len(list((folder / "lessons" / "glove" / "deleted").iterdir())) == 1


def test_an_example_is_kept_when_the_page_goes_in_the_middle_of_it(page, running, folder):
    page.goto(running.address)
    with Sensor("..\\<img src=x>", running.frames) as sensor:
        page.get_by_role("button", name="Teach ..\\<img src=x>").click()
        page.get_by_label("Class", exact=True).fill("wave")
        page.keyboard.press("Enter")
        page.keyboard.down("Space")
        sensor.perform("shake", 2)
        page.reload()
        expect(page.get_by_role("heading", name="wave · 1")).to_be_visible()
    assert page.locator("main img").count() == 0 and len(list(folder.glob("lessons/img-src-x-*/*.csv"))) == 2


def test_files_are_played_or_refused_by_name(page, running, folder):
    page.goto(running.address)
    page.locator("#file").set_input_files({"name": "notes.c3d", "mimeType": "", "buffer": b"not motion"})
    expect(page.locator("#notice")).to_contain_text("notes.c3d: ")
    page.locator("#file").set_input_files(SPEECH)
    expect(page.get_by_label("speech", exact=True).locator(".model")).to_have_text("english")
    page.get_by_role("button", name="Stop playing").click()
    expect(page.get_by_label("speech", exact=True).locator(".model")).to_have_text("ended")
    assert not list(folder.glob("lessons/.upload*"))


def test_markers_sessions_and_a_server_that_goes_and_comes_back(page, gait, walk, tmp_path):
    endpoints = {"frames": f"ipc://{tmp_path}/f", "labels": f"ipc://{tmp_path}/l"}
    with ExitStack() as stack:
        with scenes.serving({"gait": gait}, **endpoints, record=tmp_path / "s.mcap"):
            page.goto(stack.enter_context(dashboard(tmp_path, **endpoints)).address)
            expect(page.get_by_text("Nothing is streaming yet")).to_be_visible()
            with sba.Sender("lab", 120, 36, frames=endpoints["frames"]) as sender:
                sender.push(walk.rows[:200])
                expect(page.locator(".label")).to_have_text("Otter")
                expect(page.locator(".selected")).to_contain_text("point")
                sender.skip(7)
                expect(page.locator(".lost")).to_have_text("7 rows lost")
                sender.push(walk.rows[207:])
        expect(page.locator("#offline")).to_contain_text("The recognizer has stopped")
        with scenes.serving({"gait": gait}, **endpoints):
            expect(page.locator("#offline")).to_be_hidden()
            page.reload()
            expect(page.locator("#connection")).to_have_text("No streams")
            page.locator("#file").set_input_files(tmp_path / "s.mcap")
            expect(page.locator(".label")).to_have_text("Heron")
    expect(page.locator("#offline")).to_contain_text("The dashboard has stopped")
