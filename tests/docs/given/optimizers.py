client = varhold.open("store")
array, gradient = np.zeros((8, 3), "float32"), np.ones((8, 3), "float32")
rows = np.ones((3, 3), "float32")
