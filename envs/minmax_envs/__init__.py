"""Small systems whose truth is known. Importing this package registers them with Gymnasium."""

from gymnasium import register

register("minmax/Balance-v0", "minmax_envs.balance:Balance", max_episode_steps=100)
register("minmax/CarOnHill-v0", "minmax_envs.car_on_hill:CarOnHill", max_episode_steps=300)
register("minmax/Cart-v0", "minmax_envs.cart:Cart", max_episode_steps=200)
register("minmax/HIV-v0", "minmax_envs.hiv:HIV", max_episode_steps=200)
register("minmax/Linear-v0", "minmax_envs.linear:Linear", max_episode_steps=2)
register("minmax/PuddleWorld-v0", "minmax_envs.puddle_world:PuddleWorld", max_episode_steps=25)
register("minmax/Quadrotor-v0", "minmax_envs.quadrotor:Quadrotor", max_episode_steps=100)
