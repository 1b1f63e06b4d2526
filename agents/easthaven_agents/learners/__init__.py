"""The scoreboard's reference learners. Each file stands alone and uses only public names."""

LEARNERS = {
    name: f"{__name__}.{name.replace('-', '_')}"
    for name in ("mlp-ppo", "card-ppo", "card-dqn", "trainer")
}
