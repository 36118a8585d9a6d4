"""A flow with a setting of its own, which ends once DDPG's tests stop getting better."""

from ddpg_pendulum import build_ddpg, noise
from shared import report, run

from baconian.core.agent import Agent
from baconian.core.experiment import Experiment
from baconian.core.flow.train_test_flow import TrainTestFlow
from baconian.envs.gym_env import make


class EarlyStoppingFlow(TrainTestFlow):
    required_key_dict = TrainTestFlow.required_key_dict | {"TESTS_TO_COMPARE": 3}

    def __init__(self, agent: Agent, config: dict, func_dict: dict) -> None:
        super().__init__(lambda: agent.get_count("predict_counter", "TRAIN"), config, func_dict)
        self.agent = agent

    def _is_ended(self) -> bool:
        count = self.parameters("TESTS_TO_COMPARE")
        tests = self.agent.recorder.get_log("sum_reward", filter_by_status={"status": "TEST"})
        returns = [entry["value"] for entry in tests[-2 * count :]]
        has_stalled = len(returns) == 2 * count and sum(returns[count:]) < sum(returns[:count])
        return has_stalled or super()._is_ended()


def task_fn(steps: int) -> None:
    env = make("Pendulum-v0")
    agent = Agent("agent", env, build_ddpg(env.env_spec), env.env_spec, noise_adder=noise())
    config = {
        "TEST_EVERY_SAMPLE_COUNT": 1000,
        "TRAIN_EVERY_SAMPLE_COUNT": 10,
        "START_TRAIN_AFTER_SAMPLE_COUNT": 500,
        "START_TEST_AFTER_SAMPLE_COUNT": 3000,
        "TESTS_TO_COMPARE": 3,
    }
    func_dict = {
        "sample": {"func": agent.sample, "args": [env, 10], "kwargs": {"store_flag": True}},
        "train": {"func": agent.train, "args": [], "kwargs": {}},
        "test": {"func": agent.test, "args": [5], "kwargs": {}},
    }
    experiment = Experiment("pendulum", agent, env, EarlyStoppingFlow(agent, config, func_dict))
    experiment.run()
    print(f"It ended after {experiment.TOTAL_AGENT_TRAIN_SAMPLE_COUNT()} steps.")
    report(agent)


if __name__ == "__main__":
    run(task_fn, steps=50_000)
