import copy
import json
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from typer.testing import CliRunner

from urllcsim.cli.app import app
from urllcsim.scenarios import InputError, load_scenario
from urllcsim.simulator import Allocation, PolicyAllocator, Scheduler, simulate
from urllcsim.simulator.environment import CellEnv

TIGHT = {"users.count": 5, "cell.bandwidth_mhz": 0.2, "duration_s": 0.03}
STEPPING = {"users.steps": [[0.002, 3], [0.01, 6], [0.015, 0], [0.02, 2]]}
STEPPING |= {"cell.bandwidth_mhz": 0.15, "duration_s": 0.03}
NR = {"nr.target_bler": 0.1, "cell.bandwidth_mhz": 5, "cell.antennas": 1, "qos.deadline_ms": 2}
NR |= {"users.count": 20, "cell.max_power_dbm": 33}


def by_deadline(observation):
    return -observation["slack"]


def play(env, policy, seed):
    observation, _ = env.reset(seed=seed)
    steps, truncated = [], False
    while not truncated:
        seen = observation
        observation, reward, terminated, truncated, info = env.step(policy(observation))
        assert not terminated and observation in env.observation_space
        steps.append(info | {"reward": reward, "seen": seen})
    return steps


@pytest.mark.parametrize("action", ["order", "shares"])
@pytest.mark.parametrize("scenario", ["road", "rush-hour", "nr-road"])
def test_gymnasiums_own_checker_passes_without_a_warning(scenario, action):
    env = gymnasium.make(
        "urllcsim.simulator.environment:urllcsim/Cell-v0", scenario=scenario, action=action
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        check_env(env.unwrapped)


@pytest.mark.parametrize(
    "keys",
    [TIGHT, STEPPING, TIGHT | {"control.period_ms": 0.3, "control.delay_ms": 0.1}],
    ids=["standing", "stepping", "slow control"],
)
def test_an_episode_is_the_run_that_simulate_gives(keys, counts):
    def alarm(cell):
        yield cell.wait(0.005)
        cell.inject(cell.user_id[0], 9)

    env = CellEnv("road", keys, processes=[alarm], price_per_mhz=0.5)
    steps = play(env, by_deadline, seed=7)
    run = simulate(env.scenario, PolicyAllocator(env.scenario, by_deadline), 7, processes=[alarm])

    assert counts(env.run) == counts(run)
    lost, mhz_frames = len(run.losses), run.users["bandwidth_hz_frames"].sum() / 1e6
    assert lost > 5
    assert sum(step["reward"] for step in steps) == pytest.approx(-lost - 0.5 * mhz_frames)
    assert sum(step["delivered"] for step in steps) == run.users["delivered"].sum()


@pytest.mark.parametrize(
    "more",
    [{}, {"cell.resource_block_khz": 30}, NR, NR | {"nr.symbols": 7}, NR | {"nr.tdd": "DDDSU"}],
)
def test_an_order_is_served_as_the_compiled_scheduler_serves_it(more, counts):
    class Deadline(Scheduler):
        @staticmethod
        def priority(queue):
            return -queue.frames_left

    scenario = load_scenario("road", TIGHT | more)
    adapted = simulate(scenario, PolicyAllocator(scenario, by_deadline))
    assert counts(adapted) == counts(simulate(scenario, Deadline(scenario)))
    assert adapted.users["late"].any() and not adapted.trace["scaled_frames"].any()


def test_shares_keep_to_what_is_free_on_the_nr_link():
    env = CellEnv("road", TIGHT | NR | {"nr.symbols": 7, "nr.tdd": "DDDSU"}, action="shares")
    env.action_space.seed(1)
    steps = play(env, lambda _: env.action_space.sample(), seed=1)
    free = np.array([step["seen"]["free"][0] for step in steps]).reshape(-1, 10)
    assert free[:, :7].mean() > 0.5 and not free[:, 7:].any()
    assert env.run.users["delivered"].any() and not env.run.trace["scaled_frames"].any()


def test_the_mask_follows_the_users_and_what_it_hides_is_ignored(counts):
    env = CellEnv("road", STEPPING)
    steps = play(env, lambda seen: np.where(seen["mask"], -seen["slack"], np.nan), seed=1)
    hidden = counts(env.run)

    present = [int(step["seen"]["mask"].sum()) for step in steps]
    assert present == [3] * 80 + [6] * 50 + [2] * 100
    for step, users in zip(steps, present, strict=True):
        assert not any(values[users:].any() for values in step["seen"].values())
    play(env, by_deadline, seed=1)
    assert counts(env.run) == hidden


def test_shares_of_zero_empty_the_queues_and_no_shares_break_the_budget():
    ample = CellEnv("road", TIGHT | {"cell.bandwidth_mhz": 20}, action="shares")
    play(ample, lambda _: np.zeros((2, 5)), seed=1)
    assert ample.run.latency["packets"][0] == ample.run.users["generated"].sum() > 0

    tight = CellEnv("road", TIGHT, action="shares")
    play(tight, lambda _: np.full((2, 5), np.inf), seed=1)  # the engine refuses an overspend
    assert tight.run.trace["scaled_frames"].sum() == 0
    assert tight.run.trace["bandwidth_peak_mhz"].max() == pytest.approx(0.2)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_the_vector_form_is_so_many_single_ones(mode):
    context = {"context": "spawn"} if mode == "async" else {}
    envs = gymnasium.make_vec("urllcsim/Cell-v0", 2, mode, context, overrides=TIGHT)
    observations, _ = envs.reset(seed=3)
    rewards = []
    for _ in range(302):  # through the end of an episode and its automatic reset
        observations, reward, *_ = envs.step(by_deadline(observations))
        rewards.append(reward)
    envs.close()
    for n in range(2):
        alone = [step["reward"] for step in play(CellEnv("road", TIGHT), by_deadline, 3 + n)]
        assert np.array(rewards)[:300, n].tolist() == alone
    assert np.any(rewards)


@pytest.mark.parametrize("steps", [0, 1, 137])
@pytest.mark.parametrize(
    "keys", [STEPPING, TIGHT | {"control.period_ms": 0.3}], ids=["steps", "slow"]
)
def test_a_deep_copy_goes_on_by_itself_as_the_original_does(keys, steps, counts):
    def finished(env, observation, policy):
        truncated = False
        while not truncated:
            observation, _, _, truncated, _ = env.step(policy(observation))
        return counts(env.unwrapped.run)

    env = gymnasium.make("urllcsim/Cell-v0", overrides=keys | {"duration_s": 0.06})
    observation, _ = env.reset(seed=2)
    for _ in range(steps):
        observation, *_ = env.step(by_deadline(observation))
    same, other = copy.deepcopy(env), copy.deepcopy(env)
    differently = finished(other, observation, lambda seen: seen["slack"])
    assert finished(env, observation, by_deadline) == finished(same, observation, by_deadline)
    whole = simulate(
        env.unwrapped.scenario, PolicyAllocator(env.unwrapped.scenario, by_deadline), 2
    )
    assert counts(same.unwrapped.run) == counts(whole) != differently


def test_each_unseeded_reset_meets_new_users():
    env = CellEnv("road", TIGHT)
    first, second = env.reset(seed=1), env.reset()
    assert (first[0]["gain"] != second[0]["gain"]).all()
    assert (env.reset(seed=second[1]["seed"])[0]["gain"] == second[0]["gain"]).all()


def test_an_episode_that_nobody_enters_ends_at_once():
    env = CellEnv("road", {"users.steps": [[1, 2]], "duration_s": 0.01})
    assert [step["reward"] for step in play(env, by_deadline, seed=1)] == [0]
    assert env.run.users.empty


def test_observations_and_actions_of_ones_own():
    class OnOff(PolicyAllocator):
        observation_space = gymnasium.spaces.Box(0, 1e9, (1,))
        action_space = gymnasium.spaces.Discrete(2)

        def observe(self, frame):
            return np.float32([frame.backlog_bits.sum()])

        def act(self, frame, action):
            return Allocation(np.full(5, 4e4 * action), np.ones(5))

    env = CellEnv("road", TIGHT, adapter=OnOff)
    assert sum(step["delivered"] for step in play(env, lambda _: 0, seed=1)) == 0
    assert sum(step["delivered"] for step in play(env, lambda _: 1, seed=1)) > 0


def test_misuse_is_named():
    env = CellEnv("road", STEPPING, max_users=4)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(np.zeros(4))
    env.reset(seed=1)
    with pytest.raises(InputError, match=r"shape \(4,\), not \(3,\)"):
        env.step(np.zeros(3))
    with pytest.raises(InputError, match="NaN"):
        env.step(np.full(4, np.nan))
    with pytest.raises(InputError, match="stepped to its end"):
        _ = env.run
    with pytest.raises(InputError, match=r"6 users .* room for 4; .* max_users"):
        play(env, by_deadline, seed=1)
    with pytest.raises(gymnasium.error.ResetNeeded):  # and not a seeming end of the episode
        env.step(np.zeros(4))
    with pytest.raises(InputError, match="Did you mean shares"):
        CellEnv(action="share")


PLUGIN = """
from stable_baselines3 import PPO
from urllcsim.simulator import PolicyAllocator

class Ppo(PolicyAllocator):
    def __init__(self, scenario):
        model = PPO.load("ppo.zip")
        super().__init__(scenario, lambda seen: model.predict(seen, deterministic=True)[0])
"""


def test_ppo_trains_and_then_runs_through_the_command(tmp_path, monkeypatch):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    monkeypatch.chdir(tmp_path)
    envs = make_vec_env(CellEnv, 2, env_kwargs={"overrides": TIGHT})
    model = PPO("MultiInputPolicy", envs, n_steps=320, n_epochs=2, seed=1)
    untrained = model.policy.parameters_to_vector()
    model.learn(640).save("ppo.zip")
    assert (model.policy.parameters_to_vector() != untrained).mean() > 0.5

    (tmp_path / "agent.py").write_text(PLUGIN)
    settings = [f"--set={key}={value}" for key, value in TIGHT.items()]
    ran = CliRunner().invoke(app, ["run", "road", "-a", "agent.py:Ppo", "--json", *settings])
    assert ran.exit_code == 0, ran.output
    packets = json.loads(ran.stdout)["allocators"][0]["packets"]
    steps = play(CellEnv("road", TIGHT), lambda seen: model.predict(seen, deterministic=True)[0], 1)
    for fate in ("delivered", "late"):
        assert packets[fate] == sum(step[fate] for step in steps) > 0
