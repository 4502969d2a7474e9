"""PyTorch's side of one model, eager or under torch.compile. compare_models.py starts it."""

import functools

import torch
from pytorch_networks import NETWORKS
from pytorch_twin import Configuration, ensure_vectorised_compiler, in_mixed_precision, training_step
from torch import Tensor, nn
from twin import MOMENTUM, Task, Training, read_task, serve


def load_state(model: nn.Module, task: Task) -> None:
    """Tenon stacks the experts' weights, where the loop over experts needs a parameter for each."""
    state: dict[str, Tensor] = {}
    for name, array in task.state.items():
        if ".experts." in name:
            state |= {f"{name}.{index}": torch.tensor(matrix) for index, matrix in enumerate(array)}
        else:
            state[name] = torch.tensor(array)
    model.load_state_dict(state)


def prepare(task: Task, peer: str, layout: str) -> Training:
    configuration = Configuration(peer, tuned=True, compiled=peer == "compiled")
    if configuration.compiled and task.device == "cpu":
        ensure_vectorised_compiler()
    make_model, loss_of = NETWORKS[task.model]
    model = make_model(**task.sizes).to(
        task.device, torch.float64 if task.dtype == "float64" else torch.float32
    )
    load_state(model, task)
    batch = {name: torch.tensor(array, device=task.device) for name, array in task.batch.items()}
    if layout == "channels_last":
        model.to(memory_format=torch.channels_last)
        batch = {k: v.to(memory_format=torch.channels_last) if v.dim() == 4 else v for k, v in batch.items()}
    if task.uses_sgd:
        optimizer = torch.optim.SGD(model.parameters(), task.learning_rate, MOMENTUM, fused=True)
    else:
        optimizer = torch.optim.AdamW(model.parameters(), task.learning_rate, fused=True)

    def loss() -> Tensor:
        return loss_of(model, **batch)

    def gradient_norm() -> float:
        return float(nn.utils.get_total_norm([weight.grad.double() for weight in model.parameters()]))

    with torch.device(task.device):
        timed_loss = in_mixed_precision(loss) if task.dtype == "bfloat16" else loss
    step = training_step(timed_loss, optimizer, configuration)

    def step_and_wait() -> Tensor:
        value = step()
        torch.cuda.synchronize()
        return value

    return Training(step if task.device == "cpu" else step_and_wait, gradient_norm)


def main() -> None:
    task = read_task()
    torch.set_num_threads(task.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # so that both sides compute in float32
    serve(functools.partial(prepare, task))


if __name__ == "__main__":
    main()
