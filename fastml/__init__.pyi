from . import plots as plots
from . import reference as reference
from .errors import DivergenceError as DivergenceError
from .errors import ModelFileError as ModelFileError
from .errors import TooLargeError as TooLargeError
from .estimators.active import select_queries as select_queries
from .estimators.autoencoder import Autoencoder as Autoencoder
from .estimators.factorization import MatrixFactorization as MatrixFactorization
from .estimators.forecaster import Forecaster as Forecaster
from .estimators.kmeans import KMeans as KMeans
from .estimators.landscape import loss_landscape as loss_landscape
from .estimators.linear import LinearClassifier as LinearClassifier
from .estimators.linear import LinearRegressor as LinearRegressor
from .estimators.mlp import MLPClassifier as MLPClassifier
from .estimators.mlp import MLPRegressor as MLPRegressor
from .estimators.perceptron import Perceptron as Perceptron
from .estimators.perceptron import Pocket as Pocket
from .estimators.policy import PolicyGradient as PolicyGradient
from .estimators.structured import StructuredPerceptron as StructuredPerceptron
from .export import to_onnx as to_onnx
from .network import Network as Network
from .saving import load as load
from .saving import save as save
from .surfaces import Surface as Surface
from .surfaces import error_surface as error_surface

__version__: str
