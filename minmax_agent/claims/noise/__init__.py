"""What a batch proves of f when each next state is f(x, u) plus Gaussian noise."""
