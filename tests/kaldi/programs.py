"""Runs the Kaldi-named programs as a recipe would: `programs.py FOLDER`."""

import unittest

from shell_case import HERE, ShellCase

CASE = HERE / "cases/model-editing"


class ModelPrograms(ShellCase):
    def setUp(self):
        self.enter(CASE)

    def check_prints(self, command, name):
        self.assertEqual(self.shell(command).stdout, (CASE / name).read_text())

    def test_copy_writes_binary_unless_told_otherwise(self):
        self.shell("nnet-copy model.txt out")
        self.assertEqual((self.folder / "out").read_bytes(), (CASE / "model.bin").read_bytes())
        for flags in ("--binary=false", "--binary=f", "--binary=0", "--binary --binary=False"):
            self.check_prints(f"nnet-copy {flags} model.bin -", "model.txt")

    def test_edits_chain_through_pipes(self):
        tail = "nnet-copy --remove-first-components=1 --dropout-rate=0.4 model.bin - |"
        head = "nnet-copy --remove_last_layers=2 model.bin -"
        self.check_prints(f"{head} | nnet-concat --binary=false - '{tail}' '| cat'", "joined.txt")

    def test_a_branch_is_taken_out(self):
        for choice, inputs in (("1", 4), ("2", 13), ("3:2", 13), ("", 6)):
            command = f"nnet-copy --from-parallel-component={choice} model.bin - | nnet-info -"
            self.assertIn(f"\ninput-dim {inputs}\n", self.shell(command).stdout)
        self.check_fails("nnet-copy --from-parallel-component=0 model.bin out", "counted from 1")

    def test_the_seed_fixes_the_model(self):
        usual, same, other = (
            self.shell(f"nnet-initialize --binary=false {flag} proto -").stdout
            for flag in ("", "--seed=777", "--seed=-5")
        )
        self.assertIn("<ParallelComponent> 9 17", usual)
        self.assertEqual(usual, same)
        self.assertNotEqual(usual, other)

    def test_the_command_line_overrides_configuration_files(self):
        (self.folder / "a.conf").write_text("# text\r\n\r\n--binary=false # why\r\n")
        (self.folder / "b.conf").write_text("--remove-last-components=1")
        command = "nnet-copy --remove-last-components=2 --config=a.conf --config=b.conf model.bin -"
        self.check_prints(command, "head.txt")
        (self.folder / "a.conf").write_text("\nbinary=false\n")
        self.check_fails("nnet-copy --config=a.conf model.bin out", "a.conf: line 2")

    def test_the_log_has_the_command_and_kaldis_lines(self):
        self.assertRegex(
            self.shell("nnet-copy 'cat model.bin |' out").stderr,
            r"^nnet-copy 'cat model.bin \|' out \nLOG \(\S+\) Written 'nnet1' to out\n$",
        )
        self.assertRegex(self.shell("nnet-info --print-args=false out").stderr, "^LOG")

    def test_wrong_arguments_give_the_usage(self):
        for command in ("nnet-copy", "nnet-concat a b", "nnet-copy a b --binary=false"):
            self.assertIn("Usage:", self.shell(command, 1).stderr)
        self.assertIn("--seed=777", self.shell("nnet-kaldi nnet-initialize --help").stderr)

    def test_errors_name_their_cause_and_write_nothing(self):
        self.check_fails("nnet-copy --colour=red model.bin out", "--colour")
        self.check_fails("nnet-copy --binary=maybe model.bin out", "--binary")
        self.check_fails("nnet-copy --dropout-rate model.bin out", "=VALUE")
        self.check_fails("nnet-copy --dropout-rate=0,5 model.bin out", "0,5")
        self.check_fails("nnet-copy --remove-last-components=-1 model.bin out", "-1")
        self.check_fails("nnet-copy --remove-last-components=3 model.bin out", "leave none")
        self.check_fails("nnet-copy 'head -c 99 model.bin |' out", "is cut short")
        self.check_fails("nnet-copy 'cat model.bin; exit 3 |' out", "status 3")
        self.check_fails("nnet-concat tail.txt head.txt out", "head.txt: cannot join")
        self.check_fails("nnet-info model.bin > /dev/full", "cannot be written")

    def test_a_command_in_a_prototype_needs_a_flag(self):
        line = "<LinearTransform> <InputDim> 1 <OutputDim> 1 <ReadMatrix> cat<one|"
        (self.folder / "one").write_text("[ 5 ]")
        (self.folder / "proto").write_text(line)
        self.check_fails("nnet-initialize proto out", "--allow-commands-in-files")
        command = "nnet-initialize --binary=false --allow-commands-in-files proto -"
        self.assertIn("  5 ]", self.shell(command).stdout)


if __name__ == "__main__":
    unittest.main()
