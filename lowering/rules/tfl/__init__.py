"""The rules of TFLite's and Circle's ops."""
