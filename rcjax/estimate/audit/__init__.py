"""The best adapter around a frozen policy, the hardest of many policies, and the control."""
