"""Every name of Baconian 0.2's interface, with its arguments."""

import inspect
import re

import pytest

from helpers import TESTS

SAVED = (
    ".save(global_step,save_path=None,name=None) .load(path_to_model,model_name,global_step=None)"
)
SHORTHANDS = {
    "CFG": "config_or_config_dict",
    "NORMS": "input_norm=None,output_norm=None,output_low=None,output_high=None",
    "SCALERS": "state_input_scaler=None,action_input_scaler=None,state_output_scaler=None",
    "NETWORK": f".init(source_obj=None) .copy_from(obj) .make_copy(...,name,reuse) {SAVED}",
    "LEARNER": ".init(sess=None,source_obj=None) .copy_from(obj) "
    f".predict(obs,sess=None,batch_flag=False) {SAVED}",
    "SAVED": SAVED,
}


def listed_modules():
    text = re.sub("#.*", "", (TESTS / "baconian_0_2_api.txt").read_text())
    text = re.sub("|".join(SHORTHANDS), lambda found: SHORTHANDS[found[0]], text)
    return dict(re.findall(r"\[(\S+)\]([^[]*)", text))


def faults_in_arguments(function, arguments):
    # For a class, early releases of Python 3.11 describe a distant base's __new__ instead.
    if inspect.isclass(function) and inspect.isfunction(function.__init__):
        function = function.__init__
    signature = inspect.signature(function)
    ours = [p for p in signature.parameters.values() if p.name != "self"]
    in_order, _, by_name = arguments.partition("...")
    wanted = [argument.partition("=") for argument in in_order.split(",") if argument]
    names = [name for name, *_ in wanted]
    if [p.name for p in ours if p.kind is p.POSITIONAL_OR_KEYWORD][: len(names)] != names:
        yield f"takes {signature}"
        return
    for parameter, (name, is_optional, default) in zip(ours, wanted, strict=False):
        if is_optional and parameter.default is parameter.empty:
            yield f"needs {name}"
        elif default and repr(parameter.default) != default:
            yield f"has {name}={parameter.default!r}"
    try:
        keywords = dict.fromkeys(filter(None, by_name.split(",")))
        signature.replace(parameters=ours).bind(*names, **keywords)
    except TypeError as error:
        yield str(error)


@pytest.mark.parametrize(("module", "entries"), listed_modules().items(), ids=listed_modules())
def test_an_old_module_has_its_names_and_their_arguments(module, entries):
    imported, faults, owner = {}, [], None
    exec(f"from baconian.{module} import *", imported)
    assert getattr(imported.get("tf"), "__name__", "") != "tensorflow", "It replaces a script's tf."
    for entry in entries.split():
        dot, name, arguments = re.fullmatch(r"(\.?)(\w+)(?:\((.*)\))?", entry).groups()
        found = getattr(owner, name, ...) if dot else imported.get(name, ...)
        owner = owner if dot else found
        if found is ...:
            faults.append(f"{name} is missing")
        elif arguments is not None:
            faults += [f"{name} {each}" for each in faults_in_arguments(found, arguments)]
    assert not faults
