"""``python -m tests.second_device FOLDER``: every bundle's jobs on a device that is not the CPU.

The device ``npu:0`` computes with the CPU's kernels, but like a GPU it refuses to mix its tensors with the CPU's, and
has no NumPy view. Registering it changes the whole process. It says nothing of kernels, NCCL or autocast.
"""

import sys
from pathlib import Path

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from monai_reshape import jobs
from monai_reshape.data import synthetic_table, write_mammogram_phantoms, write_phantoms
from monai_reshape.errors import causes

DEVICE, MIXED = "npu:0", "tensors on two devices"
aten = torch.ops.aten
TRANSFERS = (aten.copy_, aten._to_copy)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)  # a GPU takes the CPU's indices


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        tensor = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=DEVICE)
        tensor.on_cpu = values
        return tensor

    def tolist(self):
        return self.on_cpu.tolist()

    def __repr__(self):
        return f"{self.on_cpu} on {DEVICE}"

    def __reduce_ex__(self, protocol):
        return self.on_cpu.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        twin = memo[id(self)] = OnDevice(self.on_cpu.clone()).requires_grad_(self.requires_grad)
        twin._is_param = getattr(self, "_is_param", False)
        return twin

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs, family = kwargs or {}, operation.overloadpacket
        operands = (args[0], args[2:]) if family in INDEXING and isinstance(args[0], cls) else (args, kwargs)
        strays = [each for each in tree_leaves(operands) if type(each) in (torch.Tensor, torch.nn.Parameter)]
        if family not in TRANSFERS and any(each.ndim for each in strays):
            raise RuntimeError(f"{operation} got {MIXED}")
        wanted = kwargs.get("device")
        plain_args, plain_kwargs = tree_map_only(cls, lambda tensor: tensor.on_cpu, (args, kwargs))
        result = operation(*plain_args, **plain_kwargs | ({"device": "cpu"} if wanted else {}))
        if wanted and wanted.type == "cpu":
            return result
        inputs = {id(getattr(t, "on_cpu", t)): t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)}
        result = tree_map_only(torch.Tensor, lambda t: inputs[id(t)] if id(t) in inputs else cls(t), result)
        reshapes = torch.Tag.inplace_view in operation.tags
        return return_and_correct_aliasing(operation, args, kwargs, result) if reshapes else result


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


def register():
    """Return the library of kernels, which must stay alive."""
    backend_registration._setup_privateuseone_for_python_backend("npu", Backend())
    torch.autograd.set_multithreading_enabled(False)
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    library = torch.library.Library("aten", "IMPL")
    ranges = [getattr(aten.arange, name) for name in ("default", "start", "start_step")]
    for factory in (aten.empty.memory_format, aten.empty_strided.default, *ranges):
        library.impl(factory, lambda *a, make=factory, **k: OnDevice(make(*a, **k | {"device": "cpu"})), "PrivateUse1")

    def copy_from(source, target, non_blocking=False):
        getattr(target, "on_cpu", target).copy_(getattr(source, "on_cpu", source))
        return target

    library.impl("_copy_from", copy_from, "PrivateUse1")
    return library


class ForgetfulLoss(torch.nn.Module):
    """Keeps its weight outside its buffers, so that it stays on the CPU."""

    def forward(self, logits, target):
        return (torch.ones(1) * (logits - target)).square().mean()


def cases(folder):
    """Return {name: (bundle, data, options of training)}."""
    chests = {"dataset_dir": folder / "chests", "labels": write_phantoms(folder / "chests", patients=50)}
    breasts = {"dataset_dir": folder / "breasts", "labels": write_mammogram_phantoms(folder / "breasts", patients=24)}
    synthetic_table(1500).to_csv(folder / "rows.csv", index=False)
    network = {"backbone": "test_resnet", "weights": "random", "image_size": 32, "cross_fit": "none"}
    maps = {"lesions": folder / "breasts/lesions.csv", "benign": "Benign", "image_size": 64, "patches": 1}
    return {
        "cxr": ("cxr", chests, network | {"target": "Opacity"}),
        "frozen": ("cxr", chests, network | {"findings": "all", "frozen": True, "cross_fit": 2}),
        "mammo": ("mammo", breasts, network | {"target": "Malignant", "cross_fit": 2}),
        "localizer": ("mammo_localization", breasts, network | maps | {"target": "Malignant", "batch_size": 16}),
        "one_class": ("one_class", chests, {"target": "Opacity", "image_size": 32, "width": 2}),
        "tabular": ("tabular", {"labels": folder / "rows.csv"}, {"target": "Event", "cross_fit": "none"}),
    }


def run_all(folder):
    for name, (bundle, data, options) in (every := cases(folder)).items():
        cache = {} if bundle == "tabular" else {"cache_dir": folder / "cache"}
        epochs = {} if name == "frozen" else {"epochs": 1}
        jobs.train(bundle, **data, **options, **cache, **epochs, device=DEVICE, output_dir=folder / name)
        using = cache | {"run_dir": folder / name, "device": DEVICE}
        maps = {"saliency": True} if name == "cxr" else {}
        jobs.infer(bundle, **data, **using, **maps, output_dir=folder / f"{name}-scored")
        on_cpu = {"device": "cpu"} | ({"first_pass": False} if bundle == "cxr" else {})
        jobs.infer(bundle, **data, **using | on_cpu, output_dir=folder / f"{name}-on-cpu")
        jobs.evaluate(bundle, **using, lean=True, **{"tta": "none"} if name in ("cxr", "mammo") else {})
        if bundle != "one_class":
            jobs.export(bundle, **using, onnx=False, output_dir=folder / f"{name}-export")
        if name in ("cxr", "localizer"):
            jobs.audit(bundle, **using, pictures=1, output_dir=folder / f"{name}-audit")
    _, data, options = every["tabular"]
    try:
        forgetful = {"loss_function": {"_target_": f"{__name__}.ForgetfulLoss"}}
        jobs.train("tabular", **data, **options, **forgetful, device=DEVICE, output_dir=folder / "forgetful")
    except RuntimeError as error:
        (folder / "refusal.txt").write_text(str(causes(error)[-1]))


if __name__ == "__main__":
    kernels = register()
    run_all(Path(sys.argv[1]))
