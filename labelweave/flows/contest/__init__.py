"""The fair test by which `retrain` chooses between the saved model and a challenger."""
