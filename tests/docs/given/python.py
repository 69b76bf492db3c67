import os

array = np.zeros((4, 3), "float32")
x, y = images, labels = np.load("images.npy"), np.load("labels.npy")
seen, step = 0, 100
with varhold.connect("a:7070,b:7070") as client:
    client.create("b", array)
    client.create("encoder/e", array)
varhold.write_checkpoint("model.safetensors", {"w": array})
varhold.write_checkpoint("other.npz", {"w": array + 1})

if os.environ.get("VARHOLD_SLOW") == "1":
    import keras

    model = keras.Sequential(
        [keras.Input((28, 28)), keras.layers.Flatten(), keras.layers.Dense(10)]
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
