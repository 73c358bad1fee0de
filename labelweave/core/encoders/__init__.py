"""Pretrained text encoders: finding one, checking it, running it, and keeping what it gave."""
