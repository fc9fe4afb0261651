import pytest
from conftest import sessvar
from hypothesis import given
from hypothesis import strategies as st

from sessvar_cli.config import loading, syntax
from sessvar_cli.config.schema import Config
from sessvar_cli.errors import UserError


def load(tmp_path, content):
    (path := tmp_path / "c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return loading.load(str(path))


def test_paper_is_the_default_and_every_bundled_config_is_valid():
    assert loading.load("paper") == Config(work=loading.load("paper").work)
    assert all(loading.load(name).systems for name in loading.bundled())


def test_paths_are_relative_to_the_file_that_gives_them(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/parent.yaml").write_text("extends: paper\ndata: 007\nisv: {n_x: 5, passes: 2}")
    config = load(tmp_path, "extends: base\\parent.yaml\nprotocol: lists\\a\nisv: {n_x: 6}")
    assert (config.data, config.protocol) == (tmp_path / "base/007", tmp_path / "lists/a")
    assert (config.isv.n_x, config.isv.passes) == (6, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_as_people_type_it(tmp_path, encoding):
    lines = ["UBM:", "  variance_floor: 5e-3", "  vectors: 1e5", "", "isv.n_x: '7'", "systems: GMM, isv", "norm: None"]
    text = "\r\n".join([*lines, "cropped: Yes"])
    config = load(tmp_path, text.encode(encoding))
    assert (config.ubm.variance_floor, config.ubm.vectors, config.isv.n_x) == (0.005, 100_000, 7)
    assert (config.systems, config.norm, config.cropped) == (("gmm", "isv"), "none", True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("isv: {nx: 4}", "Did you mean 'isv.n_x'"),
        ("n_dct: 4", "Did you mean 'features.n_dct'"),
        ("isv: {n_x: 0}", "isv.n_x cannot be '0'"),
        ("isv: {n_x: 2.5}", "isv.n_x cannot be"),
        ("relevance: nan", "relevance cannot be"),
        ("ubm: 512", "further keys"),
        ("ubm: {components: 1e9}", "8192"),
        ("features: {block_size: 4}", "n_dct is 44"),
        ("face: {height: 256, width: 256}\nfeatures.n_dct: 100", "the limit"),
        ("systems: [ivs]", "Did you mean 'isv'"),
        ("seed: 1\nseed: 2", "c.yaml:2: 'seed' is given twice"),
        ("extends: c.yaml", "extends itself"),
        ("extends: papr", "Did you mean 'paper'"),
        ("a: &a [1]\nb: *a", "alias"),
        ("a: " + "[" * 5000, "nested"),
        ("#" * 70_000, "limit"),
        ("isv:\n\tn_x: 4", "c.yaml:2: not valid YAML"),
        ("- 1", "not a config"),
        ("seed: !!python/object/apply:os.getpid []", "seed cannot be"),
        ("variants: {a: {system: isv, cropped: true}}", "cannot set 'cropped'"),
        ("variants: {a: {system: isv, nrom: z}}", "'variants.a.nrom'. Did you mean 'norm'"),
        ("systems: [a]\nvariants: {a: {system: fusion, fusion: {systems: 5}}}", "no system '5'"),
        ("fusion: {systems: [isv, fusion]}", "includes the fusion"),
        ("slurm: {partition: 'a\\n#SBATCH b'}", "slurm.partition cannot be"),
        (b"data: caf\xe9", "UTF-8"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(UserError) as error:
        load(tmp_path, text)
    assert message in str(error.value)


@given(st.text("abn_x.:-[]{}, \n'\"01?!&", max_size=25))
def test_any_override_is_accepted_or_explained(text):
    try:
        assert isinstance(
            loading.load("paper", loading.assignments([f"isv={text}", f"{text}=1"][: 1 + len(text) % 2])), Config
        )
    except UserError as error:
        assert str(error)


def test_a_frozen_config_reads_back_the_same(tmp_path):
    config = loading.load("faces", {"data": "null", "ubm.vectors": None, "slurm.time": "1:30:00"})
    assert load(tmp_path, syntax.dump(config.model_dump(mode="json"))).keys(*Config.model_fields) == config.keys(
        *Config.model_fields
    )


def test_a_missing_data_folder_or_protocol_names_its_option(tmp_path):
    assert "--data" in sessvar("run", "paper", fails=True).stderr
    assert "--protocol" in sessvar("run", "paper", "--data", tmp_path, fails=True).stderr


def test_a_key_that_every_variant_sets_reaches_them_and_otherwise_the_variant_wins(tmp_path):
    def block_sizes(config):
        return [loading.resolve_system(config, name)[1].features.block_size for name in config.in_use()]

    assert block_sizes(loading.load("faces", {"features.block_size": 9})) == [9] * 4
    assert block_sizes(load(tmp_path, "extends: faces\nfeatures: {block_size: 9}")) == [9] * 4
    both = {"features.block_size": 9, "variants.fine.features.block_size": 6, "systems": "fine, coarse"}
    assert block_sizes(loading.load("faces", both)) == [6, 9]
    assert block_sizes(loading.load("faces", {"features.block_size": 9, "systems": "gmm, fine"})) == [9, 5]


def test_a_setting_that_no_system_uses_is_named(finished):
    log = finished("run", "--system", "gmm", isv__n_x=5, relevance=3, ubm__components=8, skip_unreadable="false").stderr
    assert [line.split()[1] for line in log.splitlines() if "changes nothing" in line] == ["isv.n_x"]


def test_paths_in_variants_are_relative_to_their_file_and_names_of_models_are_not_paths(tmp_path):
    config = load(tmp_path, "variants: {a: {system: scores, scores: {dev: d}}, b: {system: packed, packed: m.h5}}")
    assert loading.resolve_system(config, "a")[1].scores.dev == tmp_path / "d"
    assert loading.resolve_system(config, "b")[1].packed.root == tmp_path / "m.h5"
    assert load(tmp_path, "pretrained.model: SFace").pretrained.model == "sface"


def test_jfas_sizes_follow_the_number_of_people(study):
    keys = {"systems": "jfa", "jfa__n_x": "auto", "jfa__n_y": "auto"}
    assert study.rows(**keys)[0]["settings"].items() >= {"jfa.n_x": 1, "jfa.n_y": 1}.items()
    assert study.rows(**keys, jfa__learn_d="false")[0]["settings"].items() >= {"jfa.n_x": 25, "jfa.n_y": 2}.items()
