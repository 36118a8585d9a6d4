"""Settings: templates, validated dictionaries and run specs. No TensorFlow."""

from baconian.config.dict_config import DictConfig, construct_dict_config
from baconian.config.global_config import GlobalConfig
from baconian.config.registry import algorithm_names

__all__ = ["DictConfig", "GlobalConfig", "algorithm_names", "construct_dict_config"]
