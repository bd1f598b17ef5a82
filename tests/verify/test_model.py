"""`--model` against tiny stand-ins for transformers and tokenizers, laid out as the real wheels are.

tests/verify/test_real_models.py compares the same verdicts with real releases.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from envbuilder.lock.lockfile import read_lock
from tests.rig.hub import hub  # noqa: F401
from tests.rig.index import LINUX, wheel
from tests.rig.site import LOCK_FLAGS, add_stack, mirror_flags

BASE_CONFIG = """
class PretrainedConfig:
    attribute_map = {}
    def __setattr__(self, key, value):
        super().__setattr__(self.attribute_map.get(key, key), value)
    def __init__(self, **kwargs):
        for key, value in kwargs.items():
            setattr(self, key, value)
"""
CONFIG = """
from ...configuration_utils import PretrainedConfig
class {name}Config(PretrainedConfig):
    model_type = "{type}"
    def __init__(self, rope_scaling=None, rope_theta=10000.0, **kwargs):
        super().__init__(**kwargs)
        self.rope_scaling, self.rope_theta = rope_scaling, rope_theta
        self._validate()
    def _validate(self):
        if self.rope_scaling is None:
            return
        if len(self.rope_scaling) > {most_keys}:
            raise ValueError(f"`rope_scaling` must have two fields, got {{self.rope_scaling}}")
"""
MODELING = """
from ...modeling_rope_utils import ROPE_INIT_FUNCTIONS
class RotaryEmbedding:
    def __init__(self, config):
        self.rotary = ROPE_INIT_FUNCTIONS[config.rope_scaling["rope_type"]](config.rope_theta)
"""
WRAPPER = """
from ..auto import CONFIG_MAPPING
class LlavaConfig:
    def __init__(self, text_config=None, **kwargs):
        self.text_config = CONFIG_MAPPING[text_config["model_type"]](**text_config)
"""
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0}
PAIRS = {"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}}
OWN_CLASSES = {"AutoConfig": "configuration_own.OwnConfig", "AutoModel": "modeling_own.OwnModel"}


def transformers(number, generation):
    """Generation 1 has llama. 2 adds llama3's rope and drops `old_helper`. 3 adds qwen3 and a newer tokenizers."""
    types = ["llama", *(["qwen3"] if generation > 2 else ["xlnet"])]
    pairs = [(name, f"{name.title()}Config") for name in (*types, "llava")]
    files = {
        "__init__.py": "class Trainer: ...\n" + ("def old_helper(): ..." if generation < 2 else ""),
        "configuration_utils.py": BASE_CONFIG,
        "modeling_rope_utils.py": f"ROPE_INIT_FUNCTIONS = {dict.fromkeys(['linear', 'llama3'][:generation])}",
        "dynamic_module_utils.py": "def check_imports(): ...\n"
        + ("SKIP = 'is_flash_attn'" if generation > 1 else ""),
        "models/auto/configuration_auto.py": f"CONFIG_MAPPING_NAMES = OrderedDict({pairs})",
        "models/auto/tokenization_auto.py": "NAMES = ['LlamaTokenizer']\n"
        + ("ERROR = 'does not exist or is not currently imported'" if generation < 3 else ""),
        "models/llava/configuration_llava.py": WRAPPER,
    }
    for name in types:
        text = CONFIG.format(name=name.title(), type=name, most_keys=2 if generation < 2 else 9)
        files |= {
            f"models/{name}/configuration_{name}.py": text,
            f"models/{name}/modeling_{name}.py": MODELING,
        }
    needs = ["tokenizers>=0.20" if generation > 2 else "tokenizers<0.20"]
    return wheel(
        "transformers", number, needs, files={f"transformers/{path}": text for path, text in files.items()}
    )


def tokenizers(number, words):
    files = {
        "tokenizers/__init__.py": "",
        "tokenizers/tokenizers.abi3.so": f"untagged enum ModelWrapper {words}",
    }
    return wheel("tokenizers", number, tag=LINUX, files=files)


TOKENIZERS = (
    tokenizers("0.19.1", "Sequence"),
    tokenizers("0.20.0", "Sequence Fuse untagged enum MergeType"),
)
RELEASES = {"4.40.0": 1, "4.41.0": 1, "4.43.0": 2, "4.44.0": 2, "4.51.0": 3, "4.52.0": 3}


def save(config=None, **files):
    """Write the folder `model`. The keyword `tokenizer_json` stands for the file tokenizer.json."""
    Path("model").mkdir(exist_ok=True)
    for name, content in {"config_json": config, **files}.items():
        stem, _, suffix = name.rpartition("_")
        if content is not None:
            Path("model", f"{stem}.{suffix}").write_text(
                content if suffix == "py" else json.dumps(content, indent=1)
            )


@pytest.fixture
def check(cli, index):
    index.add(*TOKENIZERS, *(transformers(*release) for release in RELEASES.items()))

    def run(number, *flags, model="model", more=""):
        older = RELEASES[number] < 3
        Path("pins.txt").write_text(
            f"transformers=={number}\ntokenizers=={'0.19.1' if older else '0.20.0'}\n{more}"
        )
        result = cli(
            "check", "pins.txt", "--model", model, *flags, "--cpu", "--index-url", index.url, "--json"
        )
        reply = json.loads(result.stdout)
        run.status, run.advice = result.exit_code, reply["files"][0]["advice"] if "files" in reply else None
        run.notes = " ".join(found["message"] for found in reply["findings"] if found["severity"] == "note")
        return [found for found in reply["findings"] if found["severity"] != "note"]

    return run


@pytest.mark.parametrize(
    ("number", "files", "verdict", "words", "advice"),
    [
        (
            "4.41.0",
            {"config": {"model_type": "qwen3"}},
            "error model-type",
            "'qwen3'",
            "transformers>=4.51.0",
        ),
        (
            "4.52.0",
            {"config": {"model_type": "xlnet"}},
            "error model-type",
            "'xlnet'",
            "transformers<=4.44.0",
        ),
        (
            "4.41.0",
            {"config": {"model_type": "llava", "text_config": {"model_type": "qwen3"}}},
            *("error model-type", "'qwen3'", "transformers>=4.51.0"),
        ),
        (
            "4.40.0",
            {"config": {"model_type": "llama", "rope_scaling": LLAMA3}},
            *("error model-config", "`rope_scaling` must have two fields", "transformers>=4.43.0"),
        ),
        (
            "4.40.0",
            {"config": {"model_type": "llama", "rope_scaling": {"rope_type": "llama3"}}},
            *("error model-setting", "no code for the type 'llama3'", "transformers>=4.43.0"),
        ),
        (
            "4.44.0",
            {"tokenizer_json": PAIRS},
            "error tokenizer-format",
            "saved as pairs",
            "tokenizers>=0.20.0",
        ),
        (
            "4.44.0",
            {"tokenizer_json": {"decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"}]}}},
            *("error tokenizer-format", "does not have the decoder", "tokenizers>=0.20.0"),
        ),
        (
            "4.44.0",
            {"tokenizer_config_json": {"tokenizer_class": "TokenizersBackend"}},
            *("error tokenizer-format", "'TokenizersBackend'", "transformers>=4.51.0"),
        ),
        (
            "4.44.0",
            {
                "config": {"model_type": "own", "auto_map": OWN_CLASSES},
                "configuration_own_py": "class OwnConfig: ...",
                "modeling_own_py": "from .layers import Layer\nclass OwnModel: ...",
                "layers_py": "from transformers import old_helper\nclass Layer: ...",
            },
            *("error missing-name", "the model's code imports old_helper", "transformers<=4.41.0"),
        ),
        (
            "4.41.0",
            {
                "config": {"model_type": "own", "auto_map": OWN_CLASSES},
                "configuration_own_py": "class OwnConfig: ...",
                "modeling_own_py": "def is_flash_attn_available():\n    return False\n"
                "if is_flash_attn_available():\n    import flash_attn\nclass OwnModel: ...",
            },
            *("error model-code", "unless flash_attn is installed", "transformers>=4.43.0"),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_and_the_advice_clears_it(check, number, files, verdict, words, advice):
    save(**files)
    (found,) = check(number)
    assert (f"{found['severity']} {found['code']}", check.status, check.advice[0]) == (verdict, 1, advice)
    assert words in found["message"]
    assert check(advice.partition("=")[2] if advice.startswith("transformers") else "4.51.0") == []


def test_a_finding_is_at_the_line_of_its_setting(check):
    save({"model_type": "llama", "vocab_size": 8, "rope_scaling": LLAMA3})
    (found,) = check("4.40.0")
    assert (found["file"], found["line"]) == (str(Path("model/config.json")), 4)


def test_a_setting_that_is_ignored_is_a_warning_unless_it_changes_nothing(check):
    save({"model_type": "llama", "rope_parameters": {"rope_theta": 5e5}})
    (found,) = check("4.44.0")
    assert (found["severity"], "ignores its rope_parameters" in found["message"]) == ("warning", True)
    save({"model_type": "llama", "rope_parameters": {"rope_theta": 5e5}, "rope_theta": 5e5})
    assert check("4.44.0") == []


def test_a_type_that_other_code_may_register_is_no_error(check):
    save({"model_type": "mine", "transformers_version": "4.40.0"})
    assert ([found["severity"] for found in check("4.44.0")], check.advice) == (["warning"], [])
    Path("train.py").write_text('class MyConfig:\n    model_type = "mine"\n')
    assert check("4.44.0", "--code", "train.py") == []


def test_own_code_is_never_run_and_is_optional_for_a_type_that_is_built_in(check):
    code = "open('ran', 'w')\nfrom transformers import old_helper\nclass OwnConfig: ..."
    save({"model_type": "llama", "auto_map": OWN_CLASSES}, configuration_own_py=code)
    (found,) = check("4.44.0")
    assert (found["severity"], "trust_remote_code=True" in found["message"]) == ("warning", True)
    assert "modeling_own" in check.notes
    assert not Path("ran").exists()


def test_a_config_cannot_name_code_outside_its_folder(check, tmp_path):
    Path("outside.py").write_text("import nowhere")
    classes = {"AutoConfig": "../outside.X", "AutoModel": f"{tmp_path}/outside.X"}
    save({"model_type": "own", "auto_map": classes})
    assert check("4.44.0") == []


def test_a_tokenizer_with_only_a_sentencepiece_file_needs_that_package(check, index):
    index.add(wheel("sentencepiece", "0.2.0"), wheel("protobuf", "5.0"))
    save({"model_type": "llama"}, tokenizer_model="")
    assert [found["needed"] for found in check("4.44.0")] == ["sentencepiece", "protobuf"]
    assert check("4.44.0", more="sentencepiece\nprotobuf") == []


def test_a_pipeline_needs_its_classes(check, index):
    index.add(
        *(
            wheel("diffusers", f"0.{minor}", files={"diffusers/__init__.py": text})
            for minor, text in ((29, ""), (30, "class FluxPipeline: ..."))
        )
    )
    save(model_index_json={"_class_name": "FluxPipeline", "_diffusers_version": "0.30"})
    (found,) = check("4.44.0", more="diffusers==0.29")
    assert (found["needed"], check.advice) == ("FluxPipeline", ["diffusers>=0.30"])


def test_a_model_on_the_hub_is_read_from_there(check, hub):  # noqa: F811
    hub.put("config.json", content={"model_type": "llama"})
    hub.put("tokenizer.json", content=PAIRS)
    assert [found["code"] for found in check("4.44.0", model="acme/model")] == ["tokenizer-format"]


@pytest.mark.parametrize("name", ["qwen3", "Qwen/Qwen3-8B"])
def test_a_family_whose_files_cannot_be_had_is_judged_by_the_table_and_says_so(check, name):
    assert [found["code"] for found in check("4.44.0", model=name)] == ["model-too-new"]
    assert (check.advice[0], "were not read" in check.notes) == ("transformers>=4.51.0", True)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("notes.txt", "", "no config.json and no tokenizer"),
        ("config.json", "{}", "no model_type"),
        ("config.json", "[]", "must hold a JSON object"),
        ("tokenizer.json", '{\n"a" 1}', "tokenizer.json:2: not valid JSON"),
        ("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_bad_folder_is_refused(check, name, text, words):
    Path("model").mkdir()
    Path("model", name).write_text(text)
    (found,) = check("4.44.0")
    assert (check.status, words in found["message"]) == (2, True)


def test_doctor_prints_a_command_that_installs_what_loads_the_model(cli, check, index, monkeypatch):
    save({"model_type": "llama", "rope_scaling": LLAMA3})
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, "env"], check=True)
    subprocess.run(
        [find_uv_bin(), "pip", "install", "-q", "--python", "env", "transformers==4.40.0"], check=True
    )
    result = cli("doctor", "--python", "env", "--model", "model", "--cpu", "--index-url", index.url, "--json")
    reply = json.loads(result.stdout)
    assert result.exit_code == 1
    assert "model-config" in [found["code"] for found in reply["findings"]]
    assert "transformers==4.43.0" in reply["remedy"]["command"]


def test_lock_takes_a_release_that_the_model_fits_and_stores_no_path(cli, mirror, matrix, tmp_path):
    add_stack(mirror, matrix)
    mirror.add(*TOKENIZERS, transformers("4.56.0", 1), transformers("4.56.1", 1), transformers("4.56.2", 2))
    code = "from transformers import old_helper\nclass OwnConfig: ..."
    save({"model_type": "own", "auto_map": OWN_CLASSES}, configuration_own_py=code)
    flags = ("--with", "transformers<4.57", "--model", tmp_path / "model")
    result = cli("lock", *LOCK_FLAGS, *flags, *mirror_flags(mirror))
    assert result.exit_code == 0, result.output
    assert read_lock(Path("gpu-env")).pins["transformers"] == "4.56.1"
    assert str(tmp_path) not in Path("gpu-env/envbuilder.lock").read_text()
