"""transformers' own loop with its cache, against a loop over an export."""

import pytest

import graphlens as gl
import needs
from generating import PROMPT, STEPS, exported, generated, language_model


@pytest.fixture(scope="module")
def model():
    return language_model()


@pytest.fixture(scope="module")
def reference(model):
    with gl.record(model) as recording:
        tokens = model.generate(needs.package("torch").tensor(PROMPT), max_new_tokens=STEPS, do_sample=False)
    return recording, tokens[0].tolist()


@pytest.fixture(scope="module")
def with_positions(model, tmp_path_factory):
    return exported(model, tmp_path_factory.mktemp("export") / "decoder.onnx", "given")


def test_a_sound_loop_agrees(reference, with_positions):
    recording, tokens = generated(with_positions)
    comparison = gl.compare(reference[0], recording)
    assert tokens == reference[1] and comparison.agrees is True and comparison.culprit is None


def test_positions_that_the_export_restarts_are_found_at_the_second_step(model, reference, tmp_path):
    recording, tokens = generated(exported(model, tmp_path / "decoder.onnx", "restarted"))
    comparison = gl.compare(reference[0], recording)
    assert tokens != reference[1] and comparison.samples.agrees.tolist() == [True, False, False, False]
    assert "Range" in comparison.culprit.key and "wpe" in comparison.first_divergence.key
    assert "wpe" in gl.diagnose(reference[0], recording).causes.scope[0]


def test_positions_that_the_loop_restarts_are_blamed_on_the_program(reference, with_positions):
    comparison = gl.compare(reference[0], generated(with_positions, restart=True)[0])
    assert "'position_ids'" in repr(comparison).splitlines()[1] and "[[0]] in b, and [[4]] in a" in repr(comparison)
    assert comparison.culprit is None and "the program, not the model" in repr(comparison)


def test_so_are_they_if_the_module_counts_positions_itself(model, with_positions):
    ids, cache = needs.package("torch").tensor(PROMPT), None
    with gl.record(model) as recording:
        for _ in range(2):
            result = model(ids, cache)
            ids, cache = result.logits[:, -1:].argmax(-1), result.past_key_values
    causes = gl.diagnose(recording, generated(with_positions, restart=True)[0]).causes
    assert causes.kind.tolist() == ["input"] and "b's 'position_ids' is wrong" in causes.explanation[0]


def test_the_calls_of_generate_are_samples_for_the_export(model, reference, with_positions):
    assert gl.compare(model, with_positions, samples=reference[0][:2]).samples.agrees.tolist() == [True, True]


def test_other_sizes_raise_no_alarm_on_a_sound_decoder(model, tmp_path):
    ids, path = needs.package("torch").tensor(PROMPT), exported(model, tmp_path / "decoder.onnx", "counted")
    comparison = gl.compare(model, path, inputs={"input_ids": ids, "attention_mask": ids * 0 + 1}, resize=True)
    assert comparison.agrees and len({shapes["input_ids"] for shapes in comparison.samples.shapes}) > 3
