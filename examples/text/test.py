"""Runs the text example with public weights, and compares it with Hugging Face's transformers."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

PROGRAM = Path(sys.argv.pop(1)).resolve()
REPOSITORIES = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "distilgpt2": "distilbert/distilgpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
try:
    WEIGHTS = {
        name: hf_hub_download(hub, "model.safetensors") for name, hub in REPOSITORIES.items()
    }
except OSError as fault:
    print(f"skipped: the weights could not be fetched: {fault}")
    sys.exit(77)

TEXTS = [
    "The ferry left the harbour at six, before the fishing boats had come in. By noon the fog had "
    "lifted, and the passengers could see the island: a line of low hills, a white church, and a "
    "few houses along the shore. The captain said that the crossing would take another two hours, "
    "because the wind had turned to the north. Most people went below to eat, but an old man "
    "stayed on deck with his dog and watched the gulls that followed the ship to the pier.",
    "Hello",
    "To boil an egg, bring the water to the boil first, and then",
]


def run_program(*arguments, ids=(), status=0):
    given = "".join(" ".join(map(str, line)) + "\n" for line in ids).encode()
    outcome = subprocess.run([PROGRAM, *arguments], input=given, capture_output=True, check=False)
    assert outcome.returncode == status, outcome.stderr
    return outcome.stderr.decode() if status else outcome.stdout


class Pretrained:
    """The texts, and each one's outputs when it is alone."""

    def __init__(self, name):
        kind = AutoModel if name == "minilm" else AutoModelForCausalLM
        self.name = name
        self.network = kind.from_pretrained(REPOSITORIES[name]).float().eval()
        self.ids = AutoTokenizer.from_pretrained(REPOSITORIES[name])(TEXTS).input_ids
        self.expected = [self.network(torch.tensor([ids]))[0][0] for ids in self.ids]

    def ours(self, *options):
        found = run_program("run", self.name, WEIGHTS[self.name], *options, ids=self.ids)
        rows = torch.frombuffer(bytearray(found), dtype=torch.float32)
        return rows.view(-1, self.expected[0].shape[1]).split(list(map(len, self.ids)))


class Text(unittest.TestCase):
    def check_outputs(self, model):
        for found, expected in zip(model.ours(), model.expected, strict=True):
            error = (found - expected).abs().max() / expected.abs().max()
            print(f"{model.name}: {len(found)} tokens within {error:.1e}")
            self.assertLess(error, 1e-4)

    def test_minilm(self):
        model = Pretrained("minilm")
        self.check_outputs(model)
        for found, expected in zip(model.ours("--int8"), model.expected, strict=True):
            cosine = torch.cosine_similarity(found.mean(0), expected.mean(0), dim=0)
            print(f"minilm: a cosine of {cosine:.4f} in int8")
            self.assertGreater(cosine, 0.99)
        refusal = run_program("run", "minilm", WEIGHTS["minilm"], ids=[[1] * 513], status=1)
        self.assertIn("has 512 positions, but stream 0 would have 513 frames", refusal)

    def check_language_model(self, model):
        self.check_outputs(model)
        prompt = model.ids[2]
        options = {"max_new_tokens": 32, "do_sample": False, "eos_token_id": None}
        expected = model.network.generate(torch.tensor([prompt]), **options)[0, len(prompt) :]
        arguments = ["write", model.name, WEIGHTS[model.name], "--temperature", "0"]
        found = run_program(*arguments, ids=[prompt])
        self.assertEqual(list(map(int, found.split())), expected.tolist())
        self.assertEqual(len(expected), 32)

    def test_distilgpt2(self):
        self.check_language_model(Pretrained("distilgpt2"))

    def test_smollm2(self):
        model = Pretrained("smollm2")
        self.check_language_model(model)
        # The perplexity of the fp32 model's own texts grows by e to the power of this.
        divergence = torch.nn.functional.kl_div(
            model.ours("--int8")[0].log_softmax(1),
            model.expected[0].log_softmax(1),
            reduction="batchmean",
            log_target=True,
        )
        print(f"smollm2: a divergence of {divergence:.4f} in int8")
        self.assertLess(divergence.exp(), 1.02)

    def test_training_learns_a_text_and_writes_it(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "text")
            path.write_text("one two three four five. " * 200)
            lines = run_program("train", path, "--steps", "130").decode().splitlines()
            self.assertLess(float(lines[-5].split()[2]), 0.2)
            self.assertIn("three four five", lines[-1][24:])
            path.write_text("too short")
            self.assertIn("expected more than 128 bytes", run_program("train", path, status=1))


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    unittest.main()
