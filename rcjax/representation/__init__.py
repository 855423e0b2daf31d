"""How hard a task's model, reward, value and policy are to represent."""
