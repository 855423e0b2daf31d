"""The theory of Zhu, Huang and Russell, as circuits that run."""
