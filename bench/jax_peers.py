"""BlackJAX's samplers in float64. Each function returns its work compiled, ready to be timed."""

from collections.abc import Callable
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

from common import Floats

jax.config.update("jax_enable_x64", True)  # type: ignore[no-untyped-call]
ADAPTATION_STEPS = 500


def _compiled(function: Callable[..., Any], *arguments: Any) -> Callable[[], Floats]:
    executable = jax.jit(function).lower(*arguments).compile()
    return lambda: np.asarray(executable(*arguments))


def sghmc(precision: Floats, step_size: float, steps: int) -> Callable[[], Floats]:
    """`steps` steps on a diagonal Gaussian; the kernel runs them in one scan."""
    kernel = blackjax.sghmc(lambda x, _: -precision * x, num_integration_steps=steps, alpha=2.0)
    return _compiled(
        lambda key, x: kernel.step(key, x, None, step_size),
        jax.random.key(0),
        jnp.zeros(len(precision)),
    )


def nuts(X: Floats, y: Floats, draws: int) -> Callable[[], Floats]:
    """Window adaptation, then one chain, on a logistic regression with a standard normal prior."""

    def run(key: jax.Array, X: jax.Array, y: jax.Array) -> jax.Array:
        def log_density(theta: jax.Array) -> jax.Array:
            eta = X @ theta
            return jnp.sum(y * eta - jax.nn.softplus(eta)) - theta @ theta / 2

        adapting, drawing = jax.random.split(key)
        adaptation = blackjax.window_adaptation(blackjax.nuts, log_density)
        (state, tuned), _ = adaptation.run(adapting, jnp.zeros(X.shape[1]), ADAPTATION_STEPS)
        kernel = blackjax.nuts(log_density, **tuned)

        def step(state: Any, key: jax.Array) -> tuple[Any, jax.Array]:
            state, _ = kernel.step(key, state)
            return state, state.position

        return jax.lax.scan(step, state, jax.random.split(drawing, draws))[1][None]

    return _compiled(run, jax.random.key(0), jnp.asarray(X), jnp.asarray(y))


def least_effective_size(draws: Floats) -> float:
    """The smallest effective sample size among the coefficients of (chains, draws, d) draws."""
    return float(blackjax.diagnostics.effective_sample_size(draws).min())
