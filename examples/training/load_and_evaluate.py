"""Opens a run's best checkpoint, evaluates it, and plays an episode in a loop of its own.

baconian train ppo --env CartPole-v1 --out runs/cartpole
python examples/training/load_and_evaluate.py runs/cartpole CartPole-v1
"""

import argparse

import gymnasium

import baconian


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("env")
    arguments = parser.parse_args()
    with baconian.load(arguments.run, "best") as agent, gymnasium.make(arguments.env) as env:
        result = agent.evaluate(episodes=10)
        print(f"At step {result.step}: {result.mean_return:.0f} +/- {result.std_return:.0f}")

        (observation, _), total, is_over = env.reset(seed=0), 0.0, False
        agent.reset()  # It matters to an agent with memory.
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(agent.predict(observation))
            total, is_over = total + float(reward), terminated or truncated
        print(f"One more episode: {total:.0f}")


if __name__ == "__main__":
    main()
