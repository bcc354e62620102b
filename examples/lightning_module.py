"""Lightning with TCR and PSDR, on digits with 30% wrong labels."""

import lightning
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from unswayed.integrations.lightning import UnswayedCallback
from unswayed.losses import Indexed, PSDRLoss, TCRLoss


class Classifier(lightning.LightningModule):
    def __init__(self, rows):
        super().__init__()
        self.network = nn.Sequential(nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
        self.tcr, self.psdr = TCRLoss(rows, 10, beta=0.3, squeeze_from=4), PSDRLoss()

    def training_step(self, batch):
        view, second_view, target, index = batch
        logits = self.network(view)
        return self.tcr(logits, target, index) + self.psdr(logits, self.network(second_view))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.02)


torch.manual_seed(0)
digits = load_digits()
images, truth = torch.tensor(digits.images / 16).float()[:, None], torch.tensor(digits.target)
labels = (truth + (torch.rand(len(truth)) < 0.3) * torch.randint(1, 10, truth.shape)) % 10
data = Indexed(TensorDataset(images[:1400], labels[:1400]), views=2, transform=nn.Dropout(0.05))

model, callback = Classifier(len(data)), UnswayedCallback()
trainer = lightning.Trainer(max_epochs=10, devices=1, callbacks=[callback], logger=False, enable_checkpointing=False)
trainer.fit(model, DataLoader(data, batch_size=128, shuffle=True))

print(f"Ranked labels: {callback.folder}")
print(f"Test accuracy: {(model.network(images[1400:]).argmax(1) == truth[1400:]).float().mean():.3f}")
