"""The expert behind `--finetune`: an encoder that is trained on the rows. Only training needs PyTorch."""
