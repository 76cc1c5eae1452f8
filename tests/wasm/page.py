"""Uses the page of examples/browser in Chromium, from a file: `page.py PAGE LLVM_OBJDUMP`.

It leaves a screenshot beside the page.
"""

import base64
import re
import subprocess
import sys
import unittest
from pathlib import Path

from chromium import chromium

PAGE = Path(sys.argv[1]).resolve()
OBJDUMP = sys.argv[2]

# The page's seeds and points come from Math.random.
FIXED_RANDOM = (
    "{ let state = 1; Math.random = () => (state = state * 48271 % 2147483647) / 2 ** 31 }"
)

# The colour, as an index, that the canvas shows at each place. The dots are left out, since the
# network is asked to paint the square again without them.
COLOURS_AT = """(places => {
  const kept = points.splice(0);
  drawSquare();
  points.push(...kept);
  const canvas = document.getElementById("square");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return places.map(([x, y]) => {
    const [column, row] = [x, y].map(value => Math.floor(canvas.width * (value + 1) / 2));
    const shown = data.subarray(4 * (row * canvas.width + column));
    const isShown = (value, i) => Math.abs((value + 255) / 2 - shown[i]) < 25;
    return palette.findIndex(rgb => rgb.every(isShown));
  });
})"""


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        browser = chromium()
        cls.tab = browser.__enter__()
        cls.addClassCleanup(browser.__exit__, None, None, None)
        cls.tab.call("Page.addScriptToEvaluateOnNewDocument", source=FIXED_RANDOM)
        cls.tab.open(PAGE.as_uri())
        cls.tab.wait_until("document.getElementById('vectors').value")

    def tearDown(self) -> None:
        events = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        self.assertEqual([e for e in self.tab.happenings(*events) if not is_ours(e)], [])
        requests = self.tab.happenings("Network.requestWillBeSent")
        urls = {request["request"]["url"] for request in requests}
        self.assertEqual({url for url in urls if not url.startswith("data:")}, {PAGE.as_uri()})

    def text_of(self, element: str) -> str:
        return self.tab.evaluate(f"document.getElementById('{element}').textContent")

    def test_the_loss_falls_and_the_canvas_shows_the_spirals(self) -> None:
        self.tab.click("[data-pattern=spirals]")
        self.tab.wait_until("losses.length >= 200")
        picture = self.tab.call("Page.captureScreenshot")["data"]
        PAGE.with_name("screenshot.png").write_bytes(base64.b64decode(picture))
        first, shown = self.tab.evaluate("losses[0]"), float(self.text_of("loss"))
        print(f"the loss fell from {first:.3f} to {shown}")
        self.assertGreater(first, 1)
        self.assertLess(shown, 0.05)
        # Fresh points, which it has not been trained on.
        places = "Array.from({length: 300}, (_, i) => patterns.spirals(i % 3, (i + 0.5) / 300))"
        colours = self.tab.evaluate(f"{COLOURS_AT}({places})")
        self.assertGreater(sum(colour == i % 3 for i, colour in enumerate(colours)), 285)

    def test_it_learns_the_points_that_are_drawn_on_it(self) -> None:
        self.tab.click("[data-pattern=nothing]")
        for colour, across in ((1, 0.2), (2, 0.8)):
            self.tab.click(f'[data-colour="{colour}"]')
            self.tab.click("#square", across)
        self.tab.wait_until("losses.at(-1) < 0.01")
        self.assertEqual(self.tab.evaluate(f"{COLOURS_AT}([[-0.7, 0.1], [0.7, 0.1]])"), [1, 2])

    def test_an_exception_of_nnet_reaches_the_page(self) -> None:
        self.tab.click("[data-pattern=rings]")
        self.tab.evaluate("Module._add(0, 0, 7)")
        self.tab.wait_until("paused")
        self.assertRegex(self.text_of("failure"), r"label.*7")
        self.tab.click("[data-pattern=tiles]")
        self.tab.wait_until("losses.length > 2")
        self.assertEqual(self.text_of("failure"), "")

    def test_it_uses_vectors_and_no_threads(self) -> None:
        self.assertEqual(self.text_of("vectors"), "128-bit vectors")
        self.assertEqual(self.tab.evaluate("typeof SharedArrayBuffer"), "undefined")
        [encoded] = re.findall(r"AGFzbQEAAAA[\w+/=]+", PAGE.read_text())  # starts with "\0asm"
        module = PAGE.with_name("module.wasm")
        module.write_bytes(base64.b64decode(encoded))
        code = subprocess.check_output([OBJDUMP, "--disassemble", module], text=True)
        self.assertGreater(code.count("f32x4.mul"), 100)


def is_ours(event: dict) -> bool:
    """Whether it is Chromium's hint about this test's own reading of the canvas."""
    return "willReadFrequently" in event.get("entry", {}).get("text", "")


unittest.main(argv=sys.argv[:1])
