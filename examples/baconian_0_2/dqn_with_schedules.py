"""That DQN with a piecewise epsilon, a falling learning rate and periodic saves, then a plot."""

from dqn_acrobot import build_dqn, build_experiment, clock
from shared import report, run

from baconian.algo.misc import EpsilonGreedy
from baconian.common.log_data_loader import SingleExpLogDataLoader
from baconian.common.schedules import LinearScheduler, PeriodicalEventSchedule, PiecewiseScheduler
from baconian.core.agent import Agent
from baconian.envs.gym_env import make


def task_fn(steps: int) -> None:
    env = make("Acrobot-v1")
    dqn = build_dqn(env.env_spec)
    corners = ((0, 1.0), (steps / 10, 0.2), (steps / 2, 0.02))
    epsilon = PiecewiseScheduler(endpoints=corners, t_fn=clock, outside_value=0.02)
    agent = Agent(
        name="agent",
        env=env,
        algo=dqn,
        env_spec=env.env_spec,
        exploration_strategy=EpsilonGreedy(env.action_space, 1.0, prob_scheduler=epsilon),
        algo_saving_scheduler=PeriodicalEventSchedule(clock, trigger_every_step=10_000),
    )
    experiment = build_experiment(agent)
    rate = LinearScheduler(experiment.TOTAL_AGENT_TRAIN_SAMPLE_COUNT, steps, final_p=0.0001)
    dqn.parameters.set_scheduler(param_key="LEARNING_RATE", scheduler=rate)
    experiment.run()

    SingleExpLogDataLoader("log_path").plot_res(
        "dqn/TRAIN", "average_loss", "train_counter", "log_path", average_over=10, save_flag=True
    )
    report(agent)


if __name__ == "__main__":
    run(task_fn, steps=60_000)
