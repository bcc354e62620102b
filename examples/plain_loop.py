"""A plain PyTorch loop on digits with 30% wrong labels. The marked lines are all that unswayed adds."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from unswayed import Recorder
from unswayed.losses import AutoLoss, Indexed

torch.manual_seed(0)
digits = load_digits()
images, truth = torch.tensor(digits.images / 16).float()[:, None], torch.tensor(digits.target)
labels = (truth + (torch.rand(len(truth)) < 0.3) * torch.randint(1, 10, truth.shape)) % 10
data, epochs = TensorDataset(images[:1400], labels[:1400]), 15

model = nn.Sequential(nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
optimiser = torch.optim.Adam(model.parameters(), 0.01)
criterion, recorder = AutoLoss(len(data), 10, epochs), Recorder(len(data), 10)  # 1

for epoch in range(epochs):
    criterion.set_epoch(epoch)  # 2
    for inputs, target, index in DataLoader(Indexed(data), batch_size=128, shuffle=True):  # 3
        logits = model(inputs)
        loss = criterion(logits, target, index)  # 4
        recorder(logits, target, index)  # 5
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

print(f"Ranked labels: {recorder.write(data=data)}")  # 6
print(f"Test accuracy: {(model(images[1400:]).argmax(1) == truth[1400:]).float().mean():.3f}")
